// An identity provider on jose. It prints the URL of its key set. Then, for each
// algorithm that it reads, it replaces its key and prints a token and the key.

import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { createInterface } from 'node:readline';
import { SignJWT, exportJWK, exportSPKI, generateKeyPair } from 'jose';

/** @type {import('jose').JWK[]} */
let keys = [];
const server = createServer((_, response) => response.end(JSON.stringify({ keys })));
server.listen(0, '127.0.0.1', () => console.log(JSON.stringify({ url: `http://127.0.0.1:${server.address().port}/keys` })));

for await (const alg of createInterface({ input: process.stdin })) {
  const [{ publicKey, privateKey }, kid] = [await generateKeyPair(alg), randomUUID()];
  keys = [{ ...(await exportJWK(publicKey)), kid, alg, use: 'sig' }];
  const token = await new SignJWT({ read: ['/topic/$user'], write: ['/topic/*'] })
    .setProtectedHeader({ alg, kid })
    .setSubject('ann')
    .setIssuer('provider')
    .setAudience('app')
    .setExpirationTime('10m')
    .sign(privateKey);
  console.log(JSON.stringify({ token, pem: await exportSPKI(publicKey) }));
}
