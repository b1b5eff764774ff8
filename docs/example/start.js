// Starts the broker, and then the back end, with a new secret that only they know.

import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

process.env.XTOMP_JWT_SECRET = randomBytes(32).toString('base64');

const config = fileURLToPath(new URL('xtomp.conf', import.meta.url));
const broker = spawn(process.env.XTOMP ?? 'xtomp', ['-c', config], { stdio: ['ignore', 'inherit', 'pipe'] });
broker.on('error', (error) => console.error(`Put xtomp on PATH, or its path in XTOMP: ${error.message}`));
broker.on('close', (status) => process.exit(status ?? 1));
process.on('exit', () => broker.kill());
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => broker.kill());

createInterface({ input: broker.stderr }).on('line', (line) => {
  console.error(line);
  if (line.includes('"listening"')) import('./server.js');
});
