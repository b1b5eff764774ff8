// The four gauges. Their history starts when the page is opened.
import { brief, bytes, clock, exact } from "./format.js";
import { $, el } from "./page.js";

/** @import { Overview } from "./types.js" */
/** @typedef {Record<string, number>} Sample The figures of one second, by name. A gap has only its time. */
/** @typedef {{format: (n: number) => string, least: number, incrs: number[]}} Scale */

/** @type {any} The chart library, which the page has loaded as a plain script. */
const uPlot = Reflect.get(window, "uPlot");

const shortest = 60, longest = 300; // seconds on show

/** @param {string} name */
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** @type {(u: {ctx: CanvasRenderingContext2D}, name: string) => CanvasGradient} */
function wash(u, name) {
  const gradient = u.ctx.createLinearGradient(0, 0, 0, u.ctx.canvas.height);
  gradient.addColorStop(0, colour(name) + "55");
  gradient.addColorStop(1, colour(name) + "00");
  return gradient;
}

/** @type {(base: number, factors: number[]) => number[]} */
const steps = (base, factors) => Array.from({ length: 5 }, (_, i) => factors.map((f) => f * base ** i)).flat();
const counting = { format: brief, least: 4, incrs: steps(1000, [1, 2, 5, 10, 20, 50, 100, 200, 500]) };
const sizing = { format: bytes, least: 1024, incrs: steps(1024, [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]) };

/**
 * gauge returns a function that draws samples. The figures above the chart
 * describe the sample under the pointer, or else the last.
 * @param {string} id
 * @param {Scale} scale
 * @param {Record<string, string>} lines the colour of each figure to draw
 * @param {(sample: Sample) => [value: string, unit: string, note: string]} describe
 * @returns {(samples: Sample[]) => void}
 */
function gauge(id, { format, least, incrs }, lines, describe) {
  const figure = $(`#${id} figure`);
  const axis = { stroke: () => colour("dim"), font: "10px Inter, system-ui, sans-serif", ticks: { show: false } };
  /** @type {Sample[]} */
  let samples = [];
  /** @param {{cursor: {idx?: number}}} u */
  function caption(u) {
    const sample = samples[u.cursor.idx ?? samples.length - 1];
    if (sample?.connections === undefined) return;
    const [value, unit, note] = describe(sample);
    $(`#${id} output`).replaceChildren(value, el("small", {}, unit));
    $(`#${id} p`).textContent = u.cursor.idx == null ? note : `${note} at ${clock(sample.time * 1000)}`;
  }
  /** @type {(range: (least: number, most: number) => number[]) => object} */
  const scale = (range) => ({ range: (/** @type {[unknown, number, number]} */ ...given) => range(given[1], given[2]) });
  /** @type {(label: (n: number) => string) => (plot: unknown, ticks: number[]) => string[]} */
  const labels = (label) => (_, ticks) => ticks.map((n) => label(n));
  const size = () => ({ width: figure.clientWidth, height: figure.clientHeight });
  const plot = new uPlot({
    ...size(),
    legend: { show: false },
    padding: [8, 6, 0, 0],
    cursor: { y: false, drag: { x: false }, sync: { key: "gauges" } },
    scales: {
      x: scale((first, last) => [Math.min(first, last - shortest), last]),
      y: scale((_, most) => [0, Math.max(least, most * 1.15)]),
    },
    axes: [
      { ...axis, size: 24, space: 76, grid: { show: false }, values: labels((time) => clock(time * 1000)) },
      { ...axis, size: 52, space: 24, incrs, grid: { stroke: () => colour("line"), width: 1 }, values: labels(format) },
    ],
    series: [{}, ...Object.values(lines).map((name) => ({
      stroke: () => colour(name), fill: name === "dim" ? undefined : (/** @type {any} */ u) => wash(u, name),
      dash: name === "dim" ? [4, 4] : [], width: 1.5, points: { show: false },
    }))],
    hooks: { setCursor: [caption] },
  }, [], figure);
  new ResizeObserver(() => figure.clientWidth && plot.setSize(size())).observe(figure);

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
    (s) => [bytes(s.memory_bytes), `of ${bytes(s.max_memory_bytes)}`, s.resident_bytes ? `${bytes(s.resident_bytes)} resident` : ""]),
];

/** @type {Sample[]} */
let samples = [];
/** @type {Overview | undefined} */
let before;

/**
 * chart adds an overview. Rates go by the broker's clock, and start afresh when it restarts.
 * @param {Overview} now
 */
export function chart(now) {
  const time = Date.now() / 1000, then = before ?? now;
  const seconds = then.started === now.started ? now.uptime_seconds - then.uptime_seconds : 0;
  if (seconds > 0 && seconds < 10) {
    /** @param {"accepted" | "delivered" | "opened" | "received_bytes" | "sent_bytes"} field */
    const rate = (field) => (now[field] - then[field]) / seconds;
    const { connections, max_connections, memory_bytes, max_memory_bytes, resident_bytes = 0 } = now;
    samples.push({
      time, connections, max_connections, memory_bytes, max_memory_bytes, resident_bytes,
      accepted: rate("accepted"), delivered: rate("delivered"), opened: rate("opened"), received: rate("received_bytes"), sent: rate("sent_bytes"),
    });
  } else {
    samples.push({ time });
  }
  before = now;
  samples = samples.filter((sample) => sample.time > time - longest);
  for (const draw of gauges) draw(samples);
}
