// Messages and frames, and the cards that list them.
import { bytes, count, exact } from "./format.js";
import { $, el, update } from "./page.js";
import { follow, onArrival } from "./view.js";

/** @import { Message, Page } from "./types.js" */

/**
 * messageItem shows a message or a frame, with its headers folded away.
 * @param {Message} message
 * @param {string} [title]
 * @param {(string | false | undefined)[]} [facts]
 */
export function messageItem(message, title = message.headers.destination, facts = messageFacts(message)) {
  const { headers, body, body_base64, truncated } = message;
  const notes = [...facts, body_base64 && "binary, in base64", truncated && "cut short"].filter(Boolean);
  return el("li", {},
    el("details", {},
      el("summary", {}, el("b", {}, title), " · " + notes.join(" · ")),
      el("pre", {}, Object.entries(headers).map((header) => header.join(":")).join("\n"))),
    el("pre", {}, body ?? body_base64));
}

/** @param {Message} message */
function messageFacts({ headers }) {
  const origin = headers["original-destination"];
  return [`#${headers["message-id"]}`, bytes(Number(headers["content-length"])), origin && `from ${origin}`, headers["dead-reason"]];
}

/**
 * messageList sets up a card. It stands still while the headers of a message are
 * unfolded, so that the message can be read on a busy broker.
 * @template Item
 * @param {HTMLElement} card
 * @param {() => string} path
 * @param {{noun: string, end: string}} words what is listed, and which end of a longer list is on show
 * @param {(items: Item[]) => HTMLElement[]} itemsOf
 * @returns {() => void} a function that refreshes the card at once
 */
export function messageList(card, path, { noun, end }, itemsOf) {
  const list = $("ol", card), caption = $("header span", card);
  onArrival(() => [list, caption].forEach((part) => part.replaceChildren()));
  return follow(card, path, (/** @type {Page<Item>} */ { items, matched }, prompted) => {
    const unfolded = list.matches(":has([open])");
    if (unfolded && !prompted) return update(caption, "paused while headers are unfolded");
    if (unfolded) list.replaceChildren();
    update(caption, matched > items.length ? `the ${end} ${items.length} of ${exact(matched)}` : count(matched, noun));
    update(list, ...itemsOf(items));
  });
}
