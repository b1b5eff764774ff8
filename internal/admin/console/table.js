// A card with a table that follows a list route, with filters and pages.
import { route } from "./api.js";
import { exact } from "./format.js";
import { $, $$, el, spaced, update } from "./page.js";
import { follow, onArrival } from "./view.js";

/** @import { Child } from "./page.js" */
/** @import { Page } from "./types.js" */
/** @typedef {{key: string, cells: HTMLElement[]}} Row A key names the same thing in every refresh. */

const pageSize = 50;

/** @type {(className: string, ...children: Child[]) => HTMLElement} */
export const cell = (className, ...children) => el("td", { className }, ...spaced(...children));

/**
 * filters returns the values of the controls in a card's header.
 * @param {HTMLElement} card
 * @returns {Record<string, string>}
 */
export const filters = (card) => Object.fromEntries($$("header :is(input, select)", card).map((c) => [c.name, c.value.trim()]));

/**
 * table sets up a card. It has pages if it has a footer.
 * @template Item
 * @param {HTMLElement} card
 * @param {() => [path: string, parameters?: Record<string, string | undefined>]} source
 * @param {(items: Item[]) => Row[]} rowsOf
 * @returns {() => void} a function that refreshes the card at once
 */
export function table(card, source, rowsOf) {
  const body = $("tbody", card), footer = $("footer", card);
  /** @type {string[]} The addresses of the pages after the first, up to the one on show. */
  let trail = [];
  /** @type {Page<Item>} */
  let page = { items: [], matched: 0 };

  function path() {
    const [start, parameters] = source();
    return trail.at(-1) ?? route(start, { ...filters(card), ...parameters, limit: footer ? pageSize : undefined });
  }
  const refresh = follow(card, path, (answer, prompted) => {
    page = answer;
    // Rows must not move from under a pointer or a key that is about to be pressed.
    const held = !prompted && (body.matches(":has(:focus-visible)") || matchMedia("(hover: hover)").matches && body.matches(":hover"));
    fill(body, rowsOf(page.items), held);
    if (footer) drawFooter(held);
  });

  /** @param {boolean} held */
  function drawFooter(held) {
    const skipped = trail.length * pageSize, shown = page.items.length;
    const range = shown > 0 && `${exact(skipped + 1)}–${exact(skipped + shown)} of ${exact(skipped + page.matched)}`;
    /** @type {(label: string, to: string[] | false) => HTMLElement} */
    const turn = (label, to) => el("button", {
      name: label.toLowerCase(), hidden: !trail.length && !page.next, ariaDisabled: String(!to),
      onclick() {
        trail = to || trail;
        refresh();
      },
    }, label);
    update(footer, el("span", {}, range, held && " · rows keep their places while you are on them"),
      turn("Previous", trail.length > 0 && trail.slice(0, -1)), turn("Next", !!page.next && [...trail, page.next]));
  }

  let typing = 0;
  $("header", card).addEventListener("input", () => {
    trail = [];
    clearTimeout(typing);
    typing = setTimeout(refresh, 200);
  });
  onArrival(() => {
    trail = [];
    body.replaceChildren();
    for (const input of $$("header input", card)) input.value = "";
  });
  body.addEventListener("focusin", () => rove(body));
  body.addEventListener("keydown", moveFocus);
  return refresh;
}

/**
 * fill shows rows. While they are held, they are brought up to date where they
 * stand, and one that has left the list is marked and not removed.
 * @param {HTMLTableSectionElement} body
 * @param {Row[]} rows
 * @param {boolean} held
 */
function fill(body, rows, held) {
  const focused = body.contains(document.activeElement) ? /** @type {HTMLElement} */ (document.activeElement) : null;
  const left = new Map([...body.rows].map((row) => [row.dataset.key, row]));
  const labels = $$("th", body.closest("table") ?? body).map((heading) => heading.dataset.label ?? "");
  rows.forEach(({ key, cells }, i) => {
    const row = left.get(key) ?? el("tr", {});
    left.delete(key);
    row.dataset.key = key;
    row.classList.remove("gone");
    cells.forEach((fresh, j) => (fresh.dataset.label = labels[j])); // a narrow screen has no headings
    update(row, ...cells);
    if (!held && body.rows[i] !== row) body.insertBefore(row, body.rows[i] ?? null);
    else if (!row.isConnected && body.rows.length < pageSize) body.append(row);
  });
  for (const row of left.values()) {
    if (held) row.classList.add("gone");
    else row.remove();
  }
  if (focused && focused !== document.activeElement) {
    (focused.isConnected ? focused : body.closest("section"))?.focus({ preventScroll: true });
  }
  rove(body);
}

const controls = "a, button";

/**
 * rove lets Tab stop in one row only: the one in focus, or else the first.
 * @param {HTMLTableSectionElement} body
 */
function rove(body) {
  const current = $("tr:focus-within", body) ?? body.rows[0];
  for (const control of $$(controls, body)) control.tabIndex = current.contains(control) ? 0 : -1;
}

/**
 * moveFocus goes to the first control of another row.
 * @param {KeyboardEvent} event
 */
function moveFocus(event) {
  const row = $("tr:focus-within");
  const to = { ArrowUp: row.previousSibling, ArrowDown: row.nextSibling, Home: row.parentNode.firstChild, End: row.parentNode.lastChild }[event.key];
  if (!to) return;
  event.preventDefault();
  $(controls, to)?.focus();
}
