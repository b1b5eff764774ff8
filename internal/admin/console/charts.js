// The four gauges. Their history starts when the page is opened.
import { $, el, brief, bytes, clock, exact } from "./page.js";

const shortest = 60, longest = 300; // seconds on show
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function wash(u, name) {
  const gradient = u.ctx.createLinearGradient(0, 0, 0, u.ctx.canvas.height);
  gradient.addColorStop(0, colour(name) + "55");
  gradient.addColorStop(1, colour(name) + "00");
  return gradient;
}

const steps = (base, factors) => Array.from({ length: 5 }, (_, i) => factors.map((f) => f * base ** i)).flat();
const counting = { format: brief, least: 4, incrs: steps(1000, [1, 2, 5, 10, 20, 50, 100, 200, 500]) };
const sizing = { format: bytes, least: 1024, incrs: steps(1024, [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]) };

// gauge returns a function that draws samples. The figures above the chart
// describe the sample under the pointer, or else the last.
function gauge(id, { format, least, incrs }, lines, describe) {
  const figure = $(`#${id} figure`);
  const axis = { stroke: () => colour("dim"), font: "10px Inter, system-ui, sans-serif", ticks: { show: false } };
  let samples = [];
  function caption(u) {
    const sample = samples[u.cursor.idx ?? samples.length - 1];
    if (!sample || sample.gap) return;
    const [value, unit, note] = describe(sample);
    $(`#${id} output`).replaceChildren(value, el("small", {}, unit));
    $(`#${id} p`).textContent = u.cursor.idx == null ? note : `${note} at ${clock(sample.time * 1000)}`;
  }
  const size = () => ({ width: figure.clientWidth, height: figure.clientHeight });
  const plot = new uPlot({
    ...size(),
    legend: { show: false },
    padding: [8, 6, 0, 0],
    cursor: { y: false, drag: { x: false }, sync: { key: "gauges" } },
    scales: {
      x: { range: (_, first, last) => [Math.min(first, last - shortest), last] },
      y: { range: (_, __, most) => [0, Math.max(least, most * 1.15)] },
    },
    axes: [
      { ...axis, size: 24, space: 76, grid: { show: false }, values: (_, times) => times.map((t) => clock(t * 1000)) },
      { ...axis, size: 52, space: 24, incrs, grid: { stroke: () => colour("line"), width: 1 }, values: (_, values) => values.map((v) => format(v)) },
    ],
    series: [{}, ...Object.values(lines).map((name) => ({
      stroke: () => colour(name), fill: name === "dim" ? undefined : (u) => wash(u, name),
      dash: name === "dim" ? [4, 4] : [], width: 1.5, points: { show: false },
    }))],
    hooks: { setCursor: [caption] },
  }, [], figure);
  new ResizeObserver(() => plot.setSize(size())).observe(figure);

  return (all) => {
    samples = all;
    plot.setData(["time", ...Object.keys(lines)].map((field) => all.map((sample) => sample[field] ?? null)));
    caption(plot);
  };
}

const gauges = [
  gauge("published", counting, { accepted: "teal" }, (s) => [brief(s.accepted), "msg/s", `${bytes(s.received)}/s in`]),
  gauge("delivered", counting, { delivered: "blue" }, (s) => [brief(s.delivered), "msg/s", `${bytes(s.sent)}/s out`]),
  gauge("connected", counting, { connections: "violet" }, (s) => [exact(s.connections), `of ${exact(s.max_connections)}`, `${brief(s.opened)} new/s`]),
  gauge("memory", sizing, { memory_bytes: "amber", resident_bytes: "dim" },
    (s) => [bytes(s.memory_bytes), `of ${bytes(s.max_memory_bytes)}`, `${bytes(s.resident_bytes)} resident`]),
];

let samples = [], before;

// chart adds an overview. Rates go by the broker's clock, and start afresh when it restarts.
export function chart(now) {
  const time = Date.now() / 1000;
  const seconds = before?.started === now.started ? now.uptime_seconds - before.uptime_seconds : 0;
  if (seconds > 0 && seconds < 10) {
    const rate = (field) => (now[field] - before[field]) / seconds;
    samples.push({
      ...now, time, accepted: rate("accepted"), delivered: rate("delivered"), opened: rate("opened"),
      received: rate("received_bytes"), sent: rate("sent_bytes"),
    });
  } else {
    samples.push({ time, gap: true });
  }
  before = now;
  samples = samples.filter((sample) => sample.time > time - longest);
  for (const draw of gauges) draw(samples);
}
