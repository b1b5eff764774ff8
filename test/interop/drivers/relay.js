// Carries requests and events, as lines of JSON, for a driver in Node.js or a browser.

// relay returns the function that takes each line. The first is handed to
// connect, which returns a handler for each command.
export function relay(connect, write) {
  const report = (command, headers = {}, body = []) => {
    const bytes = Array.from(body, (byte) => String.fromCharCode(byte)).join('');
    write(JSON.stringify({ command, headers, body: btoa(bytes) }));
  };
  let handlers;
  return (line) => {
    const request = JSON.parse(line);
    if (!handlers) {
      handlers = connect(request, report);
      return;
    }
    const body = Uint8Array.from(atob(request.body ?? ''), (char) => char.charCodeAt(0));
    handlers[request.command](request.headers, body, request.binary);
  };
}
