// Send and watch.
import { $, clock, messageItem, request, sleep } from "./page.js";

const form = $("#try form"), fields = form.elements, watched = $("#watched");
const kept = 200; // messages on the page

function report(tone, text) {
  Object.assign($("#outcome"), { className: tone, textContent: text });
}

function fail(failure) {
  report("bad", failure.message);
  if (failure.reason?.endsWith("auth err")) $("details", form).open = true;
}

function errand() {
  const headers = fields.headers.value.split("\n").filter((line) => line.trim()).map((line) => {
    const colon = line.indexOf(":");
    if (colon < 1) throw new Error(`A header is name:value, not “${line}”`);
    return [line.slice(0, colon), line.slice(colon + 1)];
  });
  return {
    destination: fields.destination.value.trim(), headers: Object.fromEntries(headers),
    login: fields.login.value, passcode: fields.passcode.value,
  };
}

form.onsubmit = async (event) => {
  event.preventDefault();
  try {
    await request("api/send", { method: "POST", body: JSON.stringify({ ...errand(), body: fields.body.value }) });
    report("good", `Sent at ${clock(Date.now())}`);
  } catch (failure) {
    fail(failure);
  }
};

async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done;) {
    const whole = (rest + part.value).split("\n");
    rest = whole.pop();
    yield* whole.map((line) => JSON.parse(line));
  }
}

// follow subscribes again each time the broker ends the stream, at most once a
// second, so a busy topic is sampled.
async function follow(signal) {
  const asked = errand(), body = JSON.stringify(asked);
  for (let note = ""; ; note = "; a sample, with gaps") {
    const rested = sleep(1000);
    const response = await request("api/watch", { method: "POST", body, signal });
    report("good", `Watching ${asked.destination}${note}`);
    for await (const line of lines(response)) {
      if (line.error) throw new Error(line.error);
      watched.prepend(messageItem(line));
      if (watched.childElementCount > kept) watched.lastChild.remove();
    }
    await rested;
  }
}

let watching;

function stop() {
  watching?.abort();
  watching = null;
  fields.watch.textContent = "Watch";
}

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
  if (watching) {
    stop();
    report("", "");
  } else if (form.reportValidity()) {
    watch(fields.destination.value);
  }
};
