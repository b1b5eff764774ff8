// A publish-and-subscribe server on uWebSockets, as Bun ships it, with the least
// work in JavaScript that it allows. wire.Relay describes the protocol.
//
//   bun relay.js PORT [CERTIFICATE_AND_KEY]

const [port, pem] = Bun.argv.slice(2);
console.log(`Bun ${Bun.version}`);

const server = Bun.serve({
  hostname: "127.0.0.1",
  port: Number(port),
  tls: pem ? { cert: Bun.file(pem), key: Bun.file(pem) } : undefined,

  /** @param {Request} request */
  fetch(request) {
    return server.upgrade(request) ? undefined : new Response(null, { status: 426 });
  },

  websocket: {
    perMessageDeflate: false,
    sendPings: false,
    idleTimeout: 0,
    maxPayloadLength: 64 << 20,
    backpressureLimit: 1 << 30,
    closeOnBackpressureLimit: true,

    /**
     * @param {import("bun").ServerWebSocket<string>} socket whose data is the topic that it sends to
     * @param {string | Buffer} message a body, or else a command
     */
    message(socket, message) {
      if (typeof message !== "string") {
        socket.publishBinary(socket.data, message);
      } else if (message[0] === "S") {
        socket.subscribe(message.slice(1));
      } else {
        socket.data = message.slice(1);
      }
    },
  },
});
