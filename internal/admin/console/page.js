// What every part of the console shares. Text from the broker reaches the page
// only through el, as text nodes, and so can never be markup.

export const $ = (selector, root = document) => root.querySelector(selector);

export function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const tag = (tone, text) => el("span", { className: `tag ${tone}` }, text);

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const exact = (n) => Math.round(n).toLocaleString("en");
export const brief = (n) => compact.format(Math.round(n * 100) / 100);
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let i = 0;
  for (; n >= 1000 && i < units.length - 1; i++) n /= 1024;
  return `${i ? Number(n.toPrecision(3)) : Math.round(n)} ${units[i]}`;
}

export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

// Addresses are relative, so that the console works behind a proxy's prefix.
export async function request(path, options) {
  const url = new URL(path.replace(/^\//, ""), location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(35_000), ...options });
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({ error: `HTTP ${response.status}` }));
  throw Object.assign(new Error(failure.error), { reason: failure.reason });
}

export const api = async (path, options) => (await request(path, options)).json();

// poll repeats a task while the page is in view. It rests in proportion to the
// time that the task took, so that a huge broker is asked less often.
export async function poll(interval, task, patience = 10) {
  for (;;) {
    const began = performance.now();
    if (!document.hidden) await task();
    await sleep(Math.min(30_000, Math.max(interval, patience * (performance.now() - began))));
  }
}

// show opens the dialog, and resolves to whether the action was chosen.
export function show(title, content, action = "") {
  const dialog = $("#dialog");
  const [dismiss, accept] = dialog.querySelectorAll("button");
  $("h2", dialog).textContent = title;
  $(".scroll", dialog).replaceChildren(typeof content === "string" ? el("p", {}, content) : content);
  dismiss.textContent = action ? "Cancel" : "Done";
  Object.assign(accept, { textContent: action, hidden: !action });
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

export function messageItem({ headers, body, body_base64, truncated }) {
  const facts = [`#${headers["message-id"]}`, bytes(Number(headers["content-length"]))];
  if (body_base64) facts.push("binary, in base64");
  if (truncated) facts.push("cut short");
  return el("li", {},
    el("details", {},
      el("summary", {}, el("b", {}, headers.destination), " · " + facts.join(" · ")),
      el("pre", {}, Object.entries(headers).map((header) => header.join(":")).join("\n"))),
    el("pre", {}, body ?? body_base64));
}
