// Drives stompjs, whose Client class the caller has loaded in its own way.

export const driver = (Client) => (to, report) => {
  const messages = new Map();
  const client = new Client({
    ...(to.url.startsWith('http') ? { webSocketFactory: () => new SockJS(to.url) } : { brokerURL: to.url }),
    connectHeaders: to.login ? { login: to.login, passcode: to.passcode } : {},
    ...(to.beat && { heartbeatIncoming: to.beat, heartbeatOutgoing: to.beat }),
    onConnect: (frame) => report('CONNECTED', frame.headers),
    onUnhandledReceipt: (frame) => report('RECEIPT', frame.headers),
    onStompError: (frame) => report('ERROR', frame.headers, frame.binaryBody),
    onWebSocketClose: ({ wasClean, code }) =>
      wasClean ? report('CLOSED') : report('ERROR', { message: `the WebSocket broke with code ${code}` }),
  });
  client.activate();

  const receive = (message) => {
    messages.set(message.headers['message-id'], message);
    report('MESSAGE', message.headers, message.binaryBody);
  };

  return {
    SEND: ({ destination, ...headers }, body, binary) =>
      client.publish({ destination, headers, ...(binary ? { binaryBody: body } : { body: new TextDecoder().decode(body) }) }),
    SUBSCRIBE: ({ destination, ...headers }) => client.subscribe(destination, receive, headers),
    UNSUBSCRIBE: ({ id }) => client.unsubscribe(id),
    ACK: ({ 'message-id': id, ...headers }) => messages.get(id).ack(headers),
    NACK: ({ 'message-id': id, ...headers }) => messages.get(id).nack(headers),
    BEGIN: ({ transaction }) => client.begin(transaction),
    COMMIT: ({ transaction }) => client.commit(transaction),
    ABORT: ({ transaction }) => client.abort(transaction),
    DISCONNECT: () => client.deactivate(),
  };
};
