// The header and the totals, and the start of everything else.
import { api, poll, Refusal } from "./api.js";
import { chart } from "./charts.js";
import "./connections.js";
import "./destinations.js";
import "./faults.js";
import { count, duration, exact } from "./format.js";
import { $, changes, el, fact, update } from "./page.js";
import { start } from "./view.js";

/** @import { Overview } from "./types.js" */

/** How long the broker may take over the overview before the page says that its figures are old. */
const patience = 3000;

/** @type {(selector: string, tone: string, text: string, title?: string) => void} */
function pill(selector, tone, text, title = "") {
  Object.assign($(selector), { className: `pill ${tone}`, title, hidden: !text });
  update($(selector), text);
}

/** @param {...(string | false | undefined)} lines */
function warn(...lines) {
  update($("#warning"), ...lines.filter(Boolean).map((line) => el("p", {}, line)));
}

/** @param {Overview} o */
function present(o) {
  document.title = o.server_name ? `${o.server_name} · xtomp` : "xtomp";
  update($("#about"), [o.server_name, o.version, `up ${duration(o.uptime_seconds)}`].filter(Boolean).join(" · "));
  pill("#status", o.ready ? "good" : "warn", o.ready ? "live" : "stopping");
  pill("#faulty", "warn", o.faults ? "faults on" : "", "This broker can be made to misbehave on purpose, for tests");

  const link = o.cluster, troubles = link?.troubles ?? [];
  if (link?.connected) pill("#link", troubles.length ? "warn" : "good", `NATS ${link.server}`, count(link.reconnects, "reconnect"));
  else pill("#link", "bad", link ? "NATS away" : "");
  warn(
    link && !link.connected && `Shared destinations are out of reach: ${link.error ?? "not connected"}`,
    ...troubles,
    o.unlogged > 0 && `${exact(o.unlogged)} messages are missing from the message log. The broker's own log says why.`,
  );

  /** @type {(name: string, n: number, tone?: string) => HTMLElement} */
  const total = (name, n, tone = "") => fact(name, exact(n), n ? tone : "");
  update($("#totals"),
    total("Topics", o.topics), total("Queues", o.queues), total("Stored", o.depth), o.scheduled > 0 && total("Scheduled", o.scheduled),
    total("Published", o.accepted), total("Delivered", o.delivered), total("Expired", o.expired),
    total("Dropped", o.dropped, "warn"), total("Discarded", o.discarded, "warn"),
    total("Cut as slow", o.closes["slow consumer"] ?? 0, "bad"));
  chart(o);
}

/** @param {Error} failure */
function presentFailure(failure) {
  if (failure instanceof Refusal && failure.status === 401) {
    pill("#status", "bad", "wrong passcode");
    warn("The broker refuses this login or passcode. Reload the page to sign in again.");
  } else if (failure instanceof Refusal) {
    pill("#status", "bad", "unavailable");
    warn(`These figures are old: ${failure.message}`);
  } else {
    pill("#status", "bad", "unreachable");
    warn("The broker does not answer, so these figures are old.");
  }
}

// The header stays in view, so whatever takes the focus must stop short of it.
new ResizeObserver(() => (document.documentElement.style.scrollPaddingTop = `${$("#top").offsetHeight}px`)).observe($("#top"));

start();
poll(1000, async () => {
  const wasStale = $("main").classList.contains("stale");
  const overview = await api("api/overview", { signal: AbortSignal.timeout(patience) }).catch(presentFailure);
  $("main").classList.toggle("stale", !overview);
  if (overview) present(overview);
  if (overview && wasStale) changes.dispatchEvent(new Event("change"));
  return false; // a slow answer is no reason to look less often at whether the broker is alive
});
