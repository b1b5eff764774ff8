// The tables of destinations, connections and closes.
import { $, api, brief, bytes, clock, el, exact, messageItem, poll, show, tag } from "./page.js";
import { watch } from "./try.js";

const cell = (className, ...children) => el("td", { className }, ...children);
const text = (className, content) => el("td", { className, title: content }, content);
const client = (c) => text("client", [c.user, c.remote].filter(Boolean).join(" @ "));

// fill changes only the cells that differ, so that a refresh takes away
// neither a selection nor the button that is being pressed.
function fill(body, rows) {
  const old = new Map([...body.rows].map((row) => [row.dataset.key, row]));
  rows.forEach(([key, cells], i) => {
    const row = old.get(key) ?? el("tr");
    old.delete(key);
    row.dataset.key = key;
    cells.forEach((fresh, j) => {
      if (!row.cells[j]) row.append(fresh);
      else if (!row.cells[j].isEqualNode(fresh)) row.cells[j].replaceWith(fresh);
    });
    if (body.rows[i] !== row) body.insertBefore(row, body.rows[i] ?? null);
  });
  for (const row of old.values()) row.remove();
}

// list keeps a card's table in step with a route, and returns its refresh.
function list(id, rowsOf) {
  const card = $(`#${id}`);
  const controls = [...card.querySelectorAll("header [name]")];
  const [previous, next] = card.querySelectorAll("footer button");
  let trail = [], page = {}, asked = 0; // the trail has the addresses of the pages after the first
  const limit = 50;

  async function refresh() {
    const query = controls.length ? new URLSearchParams([...controls.map((c) => [c.name, c.value]), ["limit", limit]]) : "";
    const turn = ++asked;
    const answer = await api(trail.at(-1) ?? `api/${id}?${query}`).catch(() => null); // the header reports trouble
    if (!answer || turn !== asked) return;
    page = answer;
    fill($("tbody", card), rowsOf(page.items));
    if (!next) return;
    const skipped = trail.length * limit, shown = page.items.length;
    $("footer span", card).textContent = shown ? `${exact(skipped + 1)}–${exact(skipped + shown)} of ${exact(skipped + page.matched)}` : "";
    previous.hidden = !trail.length;
    next.hidden = !page.next;
  }

  let typing;
  card.addEventListener("input", () => {
    trail = [];
    clearTimeout(typing);
    typing = setTimeout(refresh, 200);
  });
  next?.addEventListener("click", () => {
    if (trail.at(-1) !== page.next) trail.push(page.next);
    refresh();
  });
  previous?.addEventListener("click", () => {
    trail.pop();
    refresh();
  });
  poll(2000, refresh);
  return refresh;
}

function button(label, act, className = "") {
  const onclick = () => act().catch((failure) => show(`${label} failed`, failure.message));
  return el("button", { name: label.toLowerCase(), className, onclick }, label);
}

async function peek(destination) {
  const { items } = await api(`api/peek?${new URLSearchParams({ destination, limit: 20 })}`);
  show(`Next in ${destination}`, items.length ? el("ol", { className: "messages" }, ...items.map(messageItem)) : "No message is waiting.");
}

async function purge(destination) {
  if (!await show(`Purge ${destination}?`, "Every waiting message is deleted for good. Consumers keep those that they have been given.", "Purge")) return;
  await api(`api/purge?${new URLSearchParams({ destination })}`, { method: "POST" });
  refreshDestinations();
}

async function close(session) {
  if (!await show(`Close session ${session}?`, "The client gets an ERROR, and its unacknowledged messages return to their queues.", "Close it")) return;
  await api(`api/connections/${session}`, { method: "DELETE" });
  refreshConnections();
}

let earlier = { accepted: new Map() };

const refreshDestinations = list("destinations", (items) => {
  const { time, accepted } = earlier;
  earlier = { time: performance.now(), accepted: new Map(items.map((d) => [d.name, d.accepted])) };
  return items.map((d) => {
    const rate = (d.accepted - accepted.get(d.name)) * 1000 / (earlier.time - time);
    const actions = d.kind === "topic"
      ? [button("Watch", async () => watch(d.name))]
      : d.shared && d.kind === "queue" ? [] // its messages are in NATS
      : [button("Peek", () => peek(d.name)), button("Purge", () => purge(d.name), "bad")];
    const figure = (n, format) => cell(n > 0 ? "n" : "n dim", n >= 0 ? format(n) : "–");
    return [d.name, [
      text("wide mono", d.name), cell("", tag(d.kind.split(" ")[0], d.shared ? `shared ${d.kind}` : d.kind)),
      figure(d.subscribers, exact), figure(d.depth, exact), figure(rate, brief), cell("n", ...actions),
    ]];
  });
});

const refreshConnections = list("connections", (items) => {
  $("#connections .empty").textContent = $("#connections select").value === "behind" ? "Nobody is behind." : "Nobody is connected.";
  const max = Math.max(1 << 20, ...items.map((c) => c.pending_bytes));
  return items.map((c) => {
    const others = c.subscriptions - c.destinations.length;
    const subscribed = c.destinations.join(", ") + (others > 0 ? ` and ${others} more` : "");
    const tags = [c.websocket && tag("held", "ws"), c.paused && tag("warn", "paused")].filter(Boolean);
    return [String(c.session), [
      cell("dim", String(c.session)), client(c),
      el("td", { className: "wide", title: subscribed }, ...tags, el("span", { className: "mono" }, subscribed)),
      cell("n", bytes(c.pending_bytes), el("meter", { max, value: c.pending_bytes })),
      cell("n", button("Close", () => close(c.session), "bad")),
    ]];
  });
});

// These mean that the broker is short of something, and the rest that a client erred.
const grave = /flup|slow consumer|general/;

list("closes", (items) => items.map((c) => [`${c.time} ${c.session}`, [
  cell("dim n", clock(c.time)), cell("", tag(grave.test(c.reason) ? "bad" : "warn", c.reason)), client(c), cell("wide cause", c.cause),
]]));
