// Send and watch.
import { post, Refusal, request, sleep } from "./api.js";
import { clock } from "./format.js";
import { messageItem } from "./messages.js";
import { $, changes } from "./page.js";
import { onArrival, view } from "./view.js";

/** @import { Message } from "./types.js" */

const form = $("#try form"), fields = form.elements, watched = $("#watched");
const kept = 200; // messages on the page

/** @type {(tone: string, text: string) => void} */
function report(tone, text) {
  Object.assign($("#outcome"), { className: tone, textContent: text });
}

/** @param {Error} failure */
function fail(failure) {
  report("bad", failure.message);
  if (failure instanceof Refusal && failure.reason?.endsWith("auth err")) $("details", form).open = true;
}

/** formRequest returns what send and watch have in common. */
function formRequest() {
  /** @type {Record<string, string>} */
  const headers = Object.create(null);
  for (const line of fields.headers.value.split("\n")) {
    const colon = line.indexOf(":");
    if (colon > 0) headers[line.slice(0, colon)] ??= line.slice(colon + 1);
    else if (line.trim()) throw new Error(`A header is name:value, not “${line}”`);
  }
  return { destination: fields.destination.value.trim(), headers, login: fields.login.value, passcode: fields.passcode.value };
}

let sending = false;

// The form has no submit button, so Enter in one of its fields sends nothing.
fields.send.onclick = async () => {
  if (sending || !form.reportValidity()) return;
  sending = true;
  report("", "Sending…");
  try {
    await post("api/send", { ...formRequest(), body: fields.body.value });
    report("good", `Sent at ${clock(Date.now())}`);
    changes.dispatchEvent(new Event("change"));
  } catch (failure) {
    fail(/** @type {Error} */ (failure));
  }
  sending = false;
};

/**
 * messages yields those of one watch request, and throws the failure that ends it, if any.
 * @param {Response} response
 * @returns {AsyncGenerator<Message>}
 */
async function* messages(response) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done;) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.map((text) => JSON.parse(text))) {
      if (line.error) throw new Refusal(line.reason ? 422 : 503, line);
      yield line;
    }
  }
}

/**
 * A broker that is away may come back, but one that has said no would say it again.
 * @param {unknown} failure
 */
const mayPass = (failure) => !(failure instanceof Refusal) || failure.status >= 500 || failure.reason === "shutdown";

/**
 * follow asks again each time the broker ends the stream, at most once a second. A
 * watch of history goes on from its last message, and the broker says whether that
 * leaves a gap. Any other misses what is sent between its requests.
 * @param {AbortSignal} signal
 */
async function follow(signal) {
  const asked = formRequest();
  const { last, since, epoch, ...live } = asked.headers;
  const resumes = last !== undefined || since !== undefined;
  let headers = asked.headers, gaps = false;
  const tell = () => report("good", `Watching ${asked.destination}${gaps ? "; with gaps" : ""}`);
  while (!signal.aborted) {
    const rested = sleep(1000);
    try {
      const response = await request("api/watch", { method: "POST", body: JSON.stringify({ ...asked, headers }), signal });
      tell();
      for await (const message of messages(response)) {
        watched.prepend(messageItem(message));
        if (watched.childElementCount > kept) watched.lastChild.remove();
        if (resumes) headers = { ...live, since: message.headers["message-id"], epoch: response.headers.get("Xtomp-Epoch") ?? "" };
        if (message.headers.gap && !gaps) {
          gaps = true;
          tell();
        }
      }
    } catch (failure) {
      if (signal.aborted || !mayPass(failure)) throw failure;
      report("warn", "Waiting for the broker to come back");
    }
    gaps ||= !resumes;
    await rested;
  }
}

/** @type {AbortController | undefined} */
let watching;

function stop() {
  watching?.abort();
  watching = undefined;
  fields.watch.textContent = "Watch";
  report("", "");
}

/** @param {string} destination */
export function watch(destination) {
  stop();
  const { signal } = (watching = new AbortController());
  fields.destination.value = destination;
  fields.watch.textContent = "Stop";
  watched.replaceChildren();
  $("#try").scrollIntoView({ block: "nearest" });
  follow(signal).catch((failure) => {
    if (signal.aborted) return;
    stop();
    fail(failure);
  });
}

fields.watch.onclick = () => {
  if (watching) stop();
  else if (form.reportValidity()) watch(fields.destination.value);
};

onArrival(() => {
  if (view.name !== "destination" || view.parameters.name === fields.destination.value) return;
  stop();
  watched.replaceChildren();
  fields.destination.value = view.parameters.name ?? "";
});
