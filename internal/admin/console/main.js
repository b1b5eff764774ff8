// The header and the totals, and the start of everything else.
import { $, api, el, exact, poll } from "./page.js";
import { chart } from "./charts.js";
import "./lists.js";

function pill(id, tone, text, title = "") {
  Object.assign($(id), { className: `pill ${tone}`, title, hidden: false });
  if ($(id).textContent !== text) $(id).textContent = text; // a screen reader announces each change
}

function warn(...lines) {
  const text = lines.filter(Boolean).join("\n");
  if ($("#warning").textContent !== text) Object.assign($("#warning"), { textContent: text, hidden: !text });
}

function duration(seconds) {
  const parts = [[seconds / 86400, "d"], [seconds / 3600 % 24, "h"], [seconds / 60 % 60, "m"], [seconds % 60, "s"]];
  const first = parts.findIndex(([n, unit]) => n >= 1 || unit === "s");
  return parts.slice(first, first + 2).map(([n, unit]) => Math.floor(n) + unit).join(" ");
}

function present(o) {
  document.title = o.server_name ? `${o.server_name} · xtomp` : "xtomp";
  $("#about").textContent = [o.server_name, o.version, `up ${duration(o.uptime_seconds)}`].filter(Boolean).join(" · ");
  pill("#status", "good", "live");

  const link = o.cluster;
  if (link?.connected) pill("#link", "good", `NATS ${link.server}`, `${exact(link.reconnects)} reconnects`);
  else if (link) pill("#link", "bad", "NATS away");
  warn(
    link && !link.connected && `Shared destinations are out of reach: ${link.error ?? "not connected"}`,
    o.unlogged > 0 && `${exact(o.unlogged)} messages are missing from the message log. The broker's own log says why.`,
  );

  const total = (name, n, tone = "") => el("div", { className: n ? tone : "" }, el("dt", {}, name), el("dd", {}, exact(n)));
  $("#totals").replaceChildren(
    total("Topics", o.topics), total("Queues", o.queues), total("Stored", o.depth),
    total("Published", o.accepted), total("Delivered", o.delivered), total("Expired", o.expired),
    total("Dropped", o.dropped, "warn"), total("Discarded", o.discarded, "warn"),
    total("Cut as slow", o.closes["slow consumer"] ?? 0, "bad"),
  );
  chart(o);
}

poll(1000, async () => {
  const overview = await api("api/overview").catch((failure) => {
    pill("#status", "bad", "unreachable");
    warn(`The broker does not answer, so these figures are old: ${failure.message}`);
  });
  $("main").classList.toggle("stale", !overview);
  if (overview) present(overview);
}, 0);
