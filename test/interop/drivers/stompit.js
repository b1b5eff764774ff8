// Drives stompit.

import stompit from 'stompit';
import { serve } from './stdio.js';

serve((to, report) => {
  const connectHeaders = {
    ...(to.login && { login: to.login, passcode: to.passcode }),
    ...(to.vhost && { host: to.vhost }),
    ...(to.beat && { 'heart-beat': `${to.beat},${to.beat}` }),
  };
  const fail = (error) => report('ERROR', { message: error.message });
  const client = stompit.connect({ host: to.host, port: to.port, connectHeaders }, (error) => {
    if (!error) report('CONNECTED', client.headers);
  });
  client.on('error', fail);

  const messages = new Map();
  const transactions = new Map();
  const receive = (error, message) => {
    if (error) return;
    messages.set(message.headers['message-id'], message);
    const chunks = [];
    message.on('data', (chunk) => chunks.push(chunk));
    // stompit has made a number of the length.
    const headers = { ...message.headers, 'content-length': message.headers['content-length']?.toString() };
    message.on('end', () => report('MESSAGE', headers, Buffer.concat(chunks)));
  };

  return {
    SEND({ receipt, ...headers }, body, binary) {
      if (binary) headers['content-length'] = body.length;
      const options = receipt && { onReceipt: () => report('RECEIPT', { 'receipt-id': receipt }) };
      client.send(headers, options).end(Buffer.from(body));
    },
    SUBSCRIBE: (headers) => client.subscribe(headers, receive),
    UNSUBSCRIBE: ({ id }) => client.getSubscription(id).unsubscribe(),
    ACK: ({ 'message-id': id, ...headers }) => client.ack(messages.get(id), headers),
    NACK: ({ 'message-id': id, ...headers }) => client.nack(messages.get(id), headers),
    BEGIN: ({ transaction }) => transactions.set(transaction, client.begin(transaction)),
    COMMIT: ({ transaction }) => transactions.get(transaction).commit(),
    ABORT: ({ transaction }) => transactions.get(transaction).abort(),
    DISCONNECT: () => client.disconnect((error) => error || report('CLOSED')),
  };
});
