// The list of destinations, the view of one, and what an operator can do to them.
import { api, post, route } from "./api.js";
import { brief, count, duration, exact } from "./format.js";
import { messageItem, messageList } from "./messages.js";
import { $, ask, button, el, fact, tag, update } from "./page.js";
import { cell, table } from "./table.js";
import { watch } from "./try.js";
import { destinationLink, follow, onArrival, view } from "./view.js";

/** @import { Destination, Message, Scheduled } from "./types.js" */

/**
 * A shared queue's messages are in NATS, and a topic keeps none waiting.
 * @param {Destination} d
 */
const storesHere = (d) => d.kind !== "topic" && !(d.shared && d.kind === "queue");

/** @param {Destination} d */
const kindTag = (d) => tag(d.feeds ? "fed" : d.kind.split(" ")[0], `${d.shared ? "shared " : ""}${d.feeds ? "subscription" : d.kind}`);

/**
 * tellOutcome says what an action did, and why the depth may not have fallen to zero.
 * @type {(destination: string, outcome: string) => Promise<unknown>}
 */
async function tellOutcome(destination, outcome) {
  /** @type {Partial<Destination>} */
  const { unacknowledged = 0, waiting = 0, scheduled = 0 } = await api(route("api/destination", { destination })).catch(() => ({}));
  return ask(outcome, [
    unacknowledged
      ? `Consumers still hold ${count(unacknowledged, "message")}. What a consumer has not acknowledged returns to the queue when it leaves.`
      : "Consumers hold none.",
    waiting > 0 && `Now waiting: ${count(waiting, "message")}.`,
    scheduled > 0 && `Scheduled for later: ${count(scheduled, "message")}.`,
  ]);
}

/** @param {Destination} d */
async function purge({ name: destination, waiting, scheduled = 0, retained = 0 }) {
  const warning = `Every message that is kept here (${exact(waiting + scheduled + retained)} now) is deleted for good. Consumers keep those that they have been given.`;
  if (!await ask(`Purge ${destination}?`, [warning], "Purge")) return;
  const { purged } = await post(route("api/purge", { destination }));
  await tellOutcome(destination, `Purged ${count(purged, "message")} from ${destination}`);
}

/**
 * @param {string} destination
 * @param {string} [to] leave it out to send each message back where it came from
 */
async function move(destination, to) {
  const { moved } = await post(route("api/move", { destination, to }));
  await tellOutcome(destination, `Moved ${count(moved, "message")} from ${destination}`);
}

/** @param {Destination} d */
async function moveElsewhere({ name }) {
  const field = el("input", { name: "to", placeholder: "/queue/other", spellcheck: false, autofocus: true });
  if (!await ask(`Move what waits in ${name}?`, [el("label", {}, "To", field)], "Move")) return;
  const to = field.value.trim();
  if (!to) throw new Error("No destination was given, so nothing has moved.");
  /** @type {Destination} */
  const { kind, subscribers } = await api(route("api/destination", { destination: to }));
  const risk = `It has ${count(subscribers, "subscriber")} here, not counting wildcards. What nobody receives may be lost.`;
  if (kind !== "topic" || await ask(`${to} is a topic. Move the messages there?`, [risk], "Move")) await move(name, to);
}

/** @param {Destination} d */
async function sendHome({ name }) {
  const effect = "Each waiting message goes back to the destination in its original-destination header.";
  if (await ask(`Return the dead letters in ${name}?`, [effect], "Return")) await move(name);
}

/** @param {Destination} d */
async function remove({ name: destination, waiting }) {
  const effect = `The queue and what waits in it (${count(waiting, "message")} now) are deleted for good. A client that asks for it again starts with an empty one.`;
  if (!await ask(`Delete ${destination}?`, [effect], "Delete")) return;
  await api(route("api/destination", { destination }), { method: "DELETE" });
  location.hash = "destinations";
}

/** @param {Destination} d */
function rowActions(d) {
  if (d.kind === "topic") return [button("Watch", async () => watch(d.name))];
  if (!storesHere(d)) return [];
  return [Object.assign(destinationLink(d.name, "Peek"), { className: "button" }), button("Purge", () => purge(d), "bad")];
}

/** @type {(n: number, content?: Node | string) => HTMLElement} */
const figure = (n, content = exact(n)) => cell(n > 0 ? "n" : "n dim", content);

/** @type {{time: number, accepted: Map<string, number>}} What rates are measured from. */
let earlier = { time: 0, accepted: new Map() };

/** @param {Destination[]} items */
function rows(items) {
  const { time, accepted } = earlier;
  earlier = { time: performance.now(), accepted: new Map(items.map((d) => [d.name, d.accepted])) };
  return items.map((d) => {
    const rate = (d.accepted - (accepted.get(d.name) ?? NaN)) * 1000 / (earlier.time - time);
    const subscribers = Object.assign(destinationLink(d.name, exact(d.subscribers)), { title: "Show the subscribers" });
    return { key: d.name, cells: [
      cell("wide mono", destinationLink(d.name), !!d.scheduled && tag("warn", `${exact(d.scheduled)} scheduled`)),
      cell("", kindTag(d)), figure(d.subscribers, subscribers), figure(d.waiting), figure(d.unacknowledged),
      figure(rate, rate >= 0 ? brief(rate) : "–"), cell("actions", ...rowActions(d)),
    ] };
  });
}

table($("#destinations"), () => ["api/destinations"], rows);

const card = $("#destination"), waiting = $("#waiting"), scheduled = $("#scheduled"), fed = $("#fed");
let deadLetters = false; // some of the next messages are

const refreshCard = follow(card, () => route("api/destination", { destination: view.parameters.name }), (/** @type {Destination} */ d) => {
  const movable = storesHere(d) && d.kind === "queue";
  update($(".tags", card), kindTag(d), d.durable && tag("good", "durable"));
  update($(".actions", card),
    d.kind === "topic" && button("Watch", async () => watch(d.name)),
    d.presence && button("Presence", async () => watch(`/xtomp/presence${d.name}`)),
    (storesHere(d) || !!d.scheduled || !!d.retained) && button("Purge", () => purge(d), "bad"),
    d.durable && button("Delete", () => remove(d), "bad"),
    movable && button("Move", () => moveElsewhere(d)),
    movable && deadLetters && button("Return dead letters", () => sendHome(d)));
  /** @type {(name: string, n?: number) => Node | false} */
  const ifAny = (name, n) => !!n && fact(name, exact(n));
  update($("dl", card),
    fact("Subscribers", exact(d.subscribers)), d.presence && fact("Present", exact(d.members ?? 0)),
    d.kind !== "topic" && fact("Waiting", exact(d.waiting)), d.kind === "queue" && fact("Unacknowledged", exact(d.unacknowledged)),
    !!d.oldest_seconds && fact("Oldest", duration(d.oldest_seconds)),
    ifAny("Scheduled", d.scheduled), ifAny("History", d.history), ifAny("Latest values", d.retained), fact("Accepted", exact(d.accepted)),
    d.shared && d.kind === "queue" && fact("Kept in", "JetStream, so use NATS's tools to peek or purge"),
    ...(d.feeds ?? []).map((topic) => fact("Fed by", destinationLink(topic))), !!d.user && fact("Belongs to", d.user));
  reveal(waiting, storesHere(d), refreshWaiting);
  reveal(scheduled, !!d.scheduled, refreshScheduled);
  reveal(fed, d.kind === "topic", refreshFed);
});

/** @type {(part: HTMLElement, wanted: boolean, refresh: () => void) => void} */
function reveal(part, wanted, refresh) {
  if (part.hidden !== wanted) return;
  part.hidden = !wanted;
  refresh();
}

/** @param {string} path */
const firstOf = (path) => () => route(path, { destination: view.parameters.name, limit: 20 });

const refreshWaiting = messageList(waiting, firstOf("api/peek"), { noun: "message", end: "next" }, (/** @type {Message[]} */ items) => {
  // A virtual topic's messages have an original-destination too, and must not go back there.
  const before = deadLetters;
  deadLetters = items.some(({ headers }) => headers["original-destination"] && headers["dead-reason"]);
  if (deadLetters !== before) refreshCard();
  return items.map((message) => messageItem(message));
});

const refreshScheduled = messageList(scheduled, firstOf("api/scheduled"), { noun: "message", end: "first" }, (/** @type {Scheduled[]} */ items) =>
  items.map((m) => messageItem(m, m.headers.destination, [
    `due in ${duration(m.due_seconds)}`, !!m.repeats && `then ${count(m.repeats, "repeat")}, every ${duration(m.period_seconds ?? 0)}`,
  ])));

const refreshFed = table(fed, () => ["api/destinations", { feed: view.parameters.name }], rows);

onArrival(() => {
  waiting.hidden = scheduled.hidden = fed.hidden = true; // until the destination's kind is known
  deadLetters = false;
  for (const part of [".tags", ".actions", "dl"]) $(part, card).replaceChildren();
  update($("h2", card), view.parameters.name);
});
