// The views. The address after # says which is on show, so it can be shared:
//
//   #destination?name=/queue/jobs   #connection?session=7&opened=…   #faults
//
// Any other is the overview, where it may name a card to go to. Each card lists
// the views that it is part of in data-views.
import { api, poll, route } from "./api.js";
import { $, $$, changes, el } from "./page.js";

/** @import { Connection } from "./types.js" */
/** @import { Child } from "./page.js" */

/** @type {{name: string, parameters: Record<string, string>}} The view on show, and the parameters of its address. */
export const view = { name: "", parameters: {} };

/** @type {(name: string, ...text: Child[]) => HTMLElement} */
export const destinationLink = (name, ...text) =>
  el("a", { href: route("#destination", { name }).replaceAll("%2F", "/") }, ...(text.length ? text : [name]));

/**
 * Sessions are numbered afresh after a restart, so the time of opening is part of the address.
 * @type {(connection: Connection, text: string) => HTMLElement}
 */
export const connectionLink = ({ session, opened }, text) => el("a", { href: route("#connection", { session, opened }) }, text);

/** @type {(() => void)[]} */
const arrivals = [];

/**
 * onArrival runs a function whenever another view comes on show.
 * @param {() => void} reset
 */
export const onArrival = (reset) => arrivals.push(reset);

function navigate() {
  const [target, query] = location.hash.slice(1).split(/\?(.*)/);
  const name = ["destination", "connection", "faults"].includes(target) ? target : "overview";
  if (name !== "overview" || view.name !== name) {
    Object.assign(view, { name, parameters: Object.fromEntries(new URLSearchParams(query)) });
    for (const card of $$("[data-views]")) card.hidden = !card.dataset.views.split(" ").includes(name);
    for (const reset of arrivals) reset();
    changes.dispatchEvent(new Event("change"));
    scrollTo(0, 0);
  }
  document.getElementById(target)?.focus();
}

/** start shows the view that the address names. Every card must be set up by then. */
export function start() {
  addEventListener("hashchange", navigate);
  navigate();
}

/**
 * follow keeps a card in step with a route while it is on show.
 * @param {HTMLElement} card
 * @param {() => string} path
 * @param {(answer: any, prompted: boolean) => void} draw prompted is set if the user has just done something
 * @returns {() => void} a function that refreshes the card at once
 */
export function follow(card, path, draw) {
  let latest = 0, prompted = false;
  async function refresh() {
    const turn = ++latest;
    if (card.hidden || !view.name) return false;
    const answer = await api(path()).catch((failure) => failure);
    if (turn !== latest) return false;
    // The header tells of a broker that does not answer, and the card of what it refuses.
    const refused = answer instanceof Error && "status" in answer && answer.status !== 401;
    Object.assign($(".trouble", card), { hidden: !refused, textContent: refused ? answer.message : "" });
    card.classList.toggle("refused", refused);
    if (answer instanceof Error) return false;
    draw(answer, prompted);
    prompted = false;
    return true;
  }
  function prompt() {
    prompted = true;
    refresh();
  }
  $("header", card).after(el("p", { className: "trouble", role: "status", hidden: true }));
  changes.addEventListener("change", prompt);
  poll(2000, refresh);
  return prompt;
}
