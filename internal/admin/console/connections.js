// The lists of connections and closes, the view of one connection, and the ways to end it.
import { api, post, route } from "./api.js";
import { bytes, clientName, clock, count, exact } from "./format.js";
import { $, ask, button, el, fact, tag, update } from "./page.js";
import { cell, table } from "./table.js";
import { connectionLink, destinationLink, follow, onArrival, view } from "./view.js";

/** @import { Close, Connection, Subscription } from "./types.js" */

/** @param {Connection} c */
async function close(c) {
  const effect = c.closing
    ? "It is closing already, but has not read what it was sent. This ends it at once."
    : "The client gets an ERROR, and its unacknowledged messages return to their queues.";
  const which = `Session ${c.session}, opened at ${clock(c.opened)}, with ${count(c.subscriptions, "subscription")}.`;
  if (!await ask(`Close ${clientName(c)}?`, [which, effect], "Close it")) return;
  await api(route(`api/connections/${c.session}`, { opened: c.opened }), { method: "DELETE" });
}

/** @param {string} user */
async function kick(user) {
  const periods = { "10m": "10 minutes", "1h": "an hour", "24h": "a day", "0s": "no time at all" };
  const period = el("select", { name: "for" }, ...Object.entries(periods).map(([value, label]) => el("option", { value }, label)));
  const question = ["Every connection of this user to this broker is closed.", el("label", {}, "Refuse the name for", period)];
  if (!await ask(`Kick ${user}?`, question, "Kick")) return;
  const { closed } = await post(route("api/kick", { user, for: period.value }));
  await ask(`Kicked ${user}`, [`Closed ${count(closed, "connection")}. The name is refused for ${period.selectedOptions[0].text}.`]);
}

/** @param {string} user */
async function readmit(user) {
  const effect = "The name is no longer refused. If the user has come back already, their connections are closed once more.";
  if (await ask(`Let ${user} back in?`, [effect], "Let in")) await post(route("api/kick", { user }));
}

/** @param {Connection} c */
const tags = (c) => [c.closing && tag("bad", "closing"), c.paused && !c.closing && tag("warn", "paused"), c.websocket && tag("held", "ws")];

const list = $("#connections"), order = $("select", list), search = $("input", list);

table(list, () => ["api/connections", { destination: view.name === "destination" ? view.parameters.name : "" }], (/** @type {Connection[]} */ items) => {
  update($(".empty", list), order.value === "behind" ? "Nobody is behind." : search.value.trim() ? "No connection matches." : "Nobody is here.");
  const max = Math.max(1 << 20, ...items.map((c) => c.pending_bytes));
  return items.map((c) => {
    const named = c.destinations.slice(0, 2), others = c.subscriptions - named.length;
    return { key: `${c.session} ${c.opened}`, cells: [
      cell("client", connectionLink(c, clientName(c)), ...tags(c)),
      cell("wide mono", named.join(", "), others > 0 && connectionLink(c, `and ${exact(others)} more`)),
      cell("n", bytes(c.pending_bytes), el("meter", { max, value: c.pending_bytes })),
      cell("actions", button("Close", () => close(c), "bad")),
    ] };
  });
});

// Whoever searches means everyone, and not only those who are behind.
search.addEventListener("input", () => (order.value = "session"));

const card = $("#connection");
const thisConnection = () => `api/connections/${encodeURIComponent(view.parameters.session)}`;

follow(card, () => route(thisConnection(), { opened: view.parameters.opened }), (/** @type {Connection} */ c) => {
  update($("h2", card), clientName(c));
  update($(".tags", card), ...tags(c));
  update($(".actions", card), button("Close", () => close(c), "bad"), !!c.user && button("Kick user", () => kick(c.user), "bad"));
  update($("dl", card), fact("Session", String(c.session)), fact("Opened", new Date(c.opened).toLocaleString("en-GB")),
    fact("Subscriptions", exact(c.subscriptions)), fact("Behind", bytes(c.pending_bytes)));
});

table($("#subscriptions"), () => [`${thisConnection()}/subscriptions`, { opened: view.parameters.opened }], (/** @type {Subscription[]} */ items) =>
  items.map((s) => ({ key: s.id, cells: [
    cell("wide mono", destinationLink(s.destination), !!s.queue && "through", !!s.queue && destinationLink(s.queue)),
    cell("client mono", s.id), cell("client mono", s.filter), cell("", s.acknowledges ? "by the client" : "auto"),
  ] })));

// These mean that the broker is short of something, and the rest that a client erred.
const grave = /flup|slow consumer|general/;

/** @param {Close} c */
const wasKicked = (c) => c.reason === "blocked" && c.cause.startsWith("an operator has kicked") && !!c.user;

table($("#closes"), () => ["api/closes"], (/** @type {Close[]} */ items) => items.map((c) => ({ key: `${c.time} ${c.session}`, cells: [
  cell("dim n", clock(c.time)), cell("", tag(grave.test(c.reason) ? "bad" : "warn", c.reason)), cell("client", clientName(c)),
  cell("wide cause", c.cause, wasKicked(c) && button("Let back in", () => readmit(c.user))),
] })));

onArrival(() => {
  const subscribers = view.name === "destination";
  update($("h2", list), subscribers ? "Subscribers" : "Connections");
  order.value = subscribers ? "session" : "behind";
  update($("h2", card), `Session ${view.parameters.session}`);
  for (const part of [".tags", ".actions", "dl"]) $(part, card).replaceChildren();
});
