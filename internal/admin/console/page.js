// Building and updating the page. Text from the broker reaches it only through el,
// as text nodes, and so can never be markup.

/** @typedef {Node | string | false | undefined} Child What is false or undefined is left out. */

/** @type {(selector: string, root?: ParentNode) => any} */
export const $ = (selector, root = document) => root.querySelector(selector);

/** @type {(selector: string, root?: ParentNode) => any[]} */
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

/** @param {Child[]} children */
const present = (children) => children.filter((child) => child !== false && child !== undefined);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} name
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...present(children));
  return node;
}

/**
 * spaced puts spaces between the parts of a line, so that it also reads well copied or spoken.
 * @param {...Child} parts
 */
export const spaced = (...parts) => present(parts).flatMap((part, i) => (i ? [" ", part] : [part]));

/** @type {(tone: string, text: string) => HTMLElement} */
export const tag = (tone, text) => el("span", { className: `tag ${tone}` }, text);

/** @type {(name: string, value: Child, tone?: string) => HTMLElement} */
export const fact = (name, value, tone = "") => el("div", { className: tone }, el("dt", {}, name), el("dd", {}, value));

/**
 * update gives an element new content by changing only what differs. A refresh then
 * takes away neither the focus nor a selection, and is not announced by a screen reader.
 * @param {Element} parent
 * @param {...Child} children
 */
export function update(parent, ...children) {
  const wanted = present(children).map((child) => (typeof child === "string" ? new Text(child) : child));
  for (const extra of [...parent.childNodes].slice(wanted.length)) extra.remove();
  wanted.forEach((fresh, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(fresh);
    else if (old instanceof HTMLElement && fresh instanceof HTMLElement && old.tagName === fresh.tagName) copy(fresh, old);
    else if (!old.isEqualNode(fresh)) old.replaceWith(fresh);
  });
}

/** @type {(from: HTMLElement, to: HTMLElement) => void} */
function copy(from, to) {
  const usersOwn = ["open", "tabindex"];
  for (const name of to.getAttributeNames()) {
    if (!from.hasAttribute(name) && !usersOwn.includes(name)) to.removeAttribute(name);
  }
  for (const { name, value } of from.attributes) {
    if (to.getAttribute(name) !== value) to.setAttribute(name, value);
  }
  to.onclick = from.onclick;
  update(to, ...from.childNodes);
}

const dialog = $("#dialog"), dismiss = $("[name=dismiss]", dialog), accept = $("[name=accept]", dialog);
dismiss.onclick = () => dialog.close();

/** The answer to the last question. The next waits for it, so that none replaces one that is being read. */
let answer = Promise.resolve(false);

/**
 * ask opens the dialog, and resolves to whether its action was chosen.
 * @param {string} title
 * @param {Child[]} paragraphs
 * @param {string} [action] leave it out to tell and not ask
 */
export function ask(title, paragraphs, action = "") {
  answer = answer.then(() => new Promise((resolve) => {
    $("h2", dialog).textContent = title;
    $(".scroll", dialog).replaceChildren(...present(paragraphs).map((content) => el("p", {}, content)));
    dismiss.textContent = action ? "Cancel" : "Done";
    Object.assign(accept, { textContent: action, hidden: !action });
    dialog.returnValue = "";
    dialog.onclose = () => resolve(dialog.returnValue === "yes");
    dialog.showModal();
  }));
  return answer;
}

/** Whatever shows the broker's state listens here for "change", and then looks again at once. */
export const changes = new EventTarget();

/**
 * button returns a button for an action, and tells of the action's failure.
 * @param {string} label
 * @param {() => Promise<unknown>} act
 * @param {string} [tone]
 */
export function button(label, act, tone = "") {
  async function onclick() {
    await act().catch((failure) => ask(`${label} failed`, [failure.message]));
    changes.dispatchEvent(new Event("change"));
  }
  return el("button", { type: "button", name: label.split(" ")[0].toLowerCase(), className: tone, onclick }, label);
}

// A double click is one click. Its second half would send again, or confirm a dialog unread.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target instanceof Element && event.target.matches("button:not(.pages *)")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, { capture: true });
