// The front end: prices, and a chat room that shows who is in it.

/** @typedef {import('@stomp/stompjs').IFrame} Frame */
/** @typedef {{user: string, session: string}} Member */

/** @type {(selector: string) => HTMLElement} */
const $ = (selector) => document.querySelector(selector);

/**
 * Makes an element. What other people wrote goes in as text, never as HTML.
 * @type {(tag: string, textContent: string, className?: string) => HTMLElement}
 */
const element = (tag, textContent, className = '') => Object.assign(document.createElement(tag), { textContent, className });

const name = new URLSearchParams(location.search).get('name');

/** @type {import('@stomp/stompjs').Client} */
const client = new StompJs.Client({
  // Heart-beats show a dead link within seconds. Closing it politely would take a minute.
  heartbeatIncoming: 2000,
  heartbeatOutgoing: 2000,
  discardWebsocketOnCommFailure: true,
  connectionTimeout: 5000,
  reconnectDelay: 500 + Math.random() * 1000, // so that a crowd does not return as one

  beforeConnect: fetchToken,
  onConnect({ headers }) {
    $('#status').textContent = `Connected as ${name}`;
    client.subscribe('/topic/prices', showPrice);
    joinChat(headers.epoch);
    watchMembers();
    for (const id of outbox.keys()) sendPost(id);
  },
  onUnhandledReceipt: ({ headers }) => settlePost(headers['receipt-id']),
  onStompError({ headers, body }) {
    console.error(headers.message, body);
    // These would be refused again. After any other error the post is sent anew.
    if (['blocked', 'msg flup'].includes(headers.message) && settlePost(headers['receipt-id'])) {
      showLine(`Your message was refused: ${body}`, 'notice');
    }
  },
  onWebSocketClose() {
    $('#status').textContent = 'Reconnecting…';
    $('#members').textContent = '';
  },
});

// Tokens

let renewal = 0;

/** Gets a token for the next CONNECT, renews the session if there is one, and does so again in good time. */
async function fetchToken() {
  let wait = 2000;
  try {
    const response = await fetch(`token?name=${encodeURIComponent(name)}`, { signal: AbortSignal.timeout(5000) });
    const { brokerURL, token, seconds } = await response.json();
    client.configure({ brokerURL, connectHeaders: { passcode: token } });
    if (client.connected) client.publish({ destination: '/xtomp/token', body: token });
    wait = (seconds * 1000) / 2;
  } catch (error) {
    console.error(error);
  }
  clearTimeout(renewal);
  renewal = setTimeout(fetchToken, wait);
  if (client.brokerURL && !client.active) client.activate();
}

// Prices

/** @type {Map<string, HTMLElement>} */
const priceCells = new Map();

/** @param {Frame} message */
function showPrice({ headers: { symbol }, body }) {
  if (!priceCells.has(symbol)) {
    priceCells.set(symbol, element('td', ''));
    $('#prices').insertRow().append(element('th', symbol), priceCells.get(symbol));
  }
  priceCells.get(symbol).textContent = body;
}

// The chat

/**
 * The last post that was seen. It has a value before the first post comes, so
 * that a link which is lost early leaves no silent gap.
 * @type {{since: string, epoch: string} | undefined}
 */
let position;

/** @param {string} epoch tells this run of the broker from others */
function joinChat(epoch) {
  position ??= { since: '0', epoch };
  client.subscribe('/topic/chat', ({ headers, body }) => {
    if (headers.gap) showLine('Some messages were missed.', 'notice');
    showLine(`${headers.user}: ${body}`); // the broker wrote user, so nobody can forge it
    position = { since: headers['message-id'], epoch };
  }, position);
}

/** @type {(text: string, className?: string) => void} */
function showLine(text, className) {
  const posts = $('#posts');
  posts.append(element('li', text, className));
  if (posts.children.length > 500) posts.firstChild.remove();
  posts.scrollTop = posts.scrollHeight;
}

/**
 * The posts that have no receipt yet, by id. Each new connection sends them
 * again, and dedup-id has the broker deliver only one copy.
 * @type {Map<string, {text: string, line: HTMLElement}>}
 */
const outbox = new Map();

/** @param {string} id */
function sendPost(id) {
  client.publish({ destination: '/topic/chat', body: outbox.get(id).text, headers: { receipt: id, 'dedup-id': id } });
}

/** @type {(id: string) => boolean} */
function settlePost(id) {
  outbox.get(id)?.line.remove();
  return outbox.delete(id);
}

$('#post').onsubmit = (event) => {
  event.preventDefault();
  const [id, text] = [crypto.randomUUID(), event.target.text.value];
  outbox.set(id, { text, line: $('#outbox').appendChild(element('li', `Sending: ${text}`)) });
  if (client.connected) sendPost(id);
  event.target.reset();
};

// Presence

function watchMembers() {
  /** @type {Map<string, string>} the name of each session; a person may have several */
  const members = new Map();
  client.subscribe('/xtomp/presence/topic/chat', ({ body }) => {
    /** @type {{joined: Member[], left: Member[]}} */
    const { joined, left } = JSON.parse(body);
    for (const { session, user } of joined) members.set(session, user);
    for (const { session } of left) members.delete(session);
    $('#members').textContent = `Here: ${[...new Set(members.values())].sort().join(', ')}`;
  });
}

if (name) {
  $('#join').hidden = true;
  $('main').hidden = false;
  $('#post input').focus();
  fetchToken();
}
