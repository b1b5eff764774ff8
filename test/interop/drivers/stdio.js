import { createInterface } from 'node:readline';
import { relay } from './relay.js';

// serve runs a driver over standard input and output.
export function serve(connect) {
  createInterface({ input: process.stdin }).on('line', relay(connect, console.log));
}
