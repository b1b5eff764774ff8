// The back end. It serves the page, signs tokens and publishes prices, and keeps
// no connection to the broker.

import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { SignJWT } from 'jose';

const {
  XTOMP_JWT_SECRET: secret,
  PORT: port = '8000',
  BROKER_URL: brokerURL = 'ws://127.0.0.1:61613',
  PUBLISH_URL: publishURL = 'http://127.0.0.1:61680/publish',
  TOKEN_SECONDS: tokenSeconds = '300',
} = process.env;

/**
 * @param {string} user
 * @param {{read?: string[], write?: string[]}} rights
 * @returns {Promise<string>}
 */
function sign(user, rights) {
  return new SignJWT(rights)
    .setProtectedHeader({ alg: 'HS256' })
    .setSubject(user)
    .setAudience('market')
    .setExpirationTime(`${tokenSeconds}s`)
    .sign(new TextEncoder().encode(secret));
}

const visitorRights = {
  read: ['/topic/prices', '/topic/chat', '/xtomp/presence/topic/chat'],
  write: ['/topic/chat'],
};

/** @type {Record<string, number>} */
const prices = { COCOA: 81.5, COFFEE: 34.2, SUGAR: 19.8, TEA: 27.1 };

/** Moves every price a little, and publishes them all in one request. */
async function publishPrices() {
  const records = Object.keys(prices).map((symbol) => {
    prices[symbol] *= 1 + (Math.random() - 0.5) / 100;
    return JSON.stringify({ headers: { symbol }, body: prices[symbol].toFixed(2) });
  });
  const response = await fetch(`${publishURL}?destination=/topic/prices`, {
    method: 'POST',
    headers: {
      Authorization: `Bearer ${await sign('exchange', { write: ['/topic/prices'] })}`,
      'Content-Type': 'application/x-ndjson',
    },
    body: records.join('\n'),
  });
  if (!response.ok) throw new Error(await response.text());
}

/** @type {Map<string, [file: URL, type: string]>} */
const files = new Map([
  ['/', [new URL('index.html', import.meta.url), 'text/html']],
  ['/page.js', [new URL('page.js', import.meta.url), 'text/javascript']],
  ['/stomp.js', [new URL('node_modules/@stomp/stompjs/bundles/stomp.umd.min.js', import.meta.url), 'text/javascript']],
]);

const server = createServer(async ({ url = '/' }, response) => {
  const [path, query] = url.split('?');
  const file = files.get(path);
  // This example believes any name. A real application takes it from its own login.
  const name = new URLSearchParams(query).get('name') ?? '';
  if (file) {
    response.setHeader('Content-Type', file[1]).end(await readFile(file[0]));
  } else if (path === '/token' && name) {
    const ticket = { brokerURL, token: await sign(name, visitorRights), seconds: Number(tokenSeconds) };
    response.setHeader('Content-Type', 'application/json').setHeader('Cache-Control', 'no-store').end(JSON.stringify(ticket));
  } else {
    response.writeHead(404).end();
  }
});
server.listen(Number(port), '127.0.0.1', () => console.log(`Open http://127.0.0.1:${server.address().port}/`));

for (;;) {
  await publishPrices().catch((error) => console.error(`The prices were not published: ${error.cause ?? error.message}`));
  await sleep(500);
}
