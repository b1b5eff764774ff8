// The view of a broker with faults on: its rules, and the frames that it has recorded.
import { api, post, route } from "./api.js";
import { clock, exact } from "./format.js";
import { messageItem, messageList } from "./messages.js";
import { $, $$, button, tag, update } from "./page.js";
import { cell, filters, table } from "./table.js";

/** @import { Fault, Frame } from "./types.js" */

const card = $("#faults"), editor = $("#fault"), form = $("form", editor);

/** @param {Fault} fault */
function row(fault) {
  const { id, on, do: effect, matched, hits, ...rest } = fault;
  return { key: String(id), cells: [
    cell("", tag("held", on)), cell("", tag("warn", effect)),
    cell("wide mono", Object.entries(rest).map((field) => field.join(" ")).join("; ")),
    cell("n", exact(matched)), cell("n", exact(hits)),
    cell("actions", button("Edit", async () => edit(fault)), button("Remove", () => remove(id), "bad")),
  ] };
}

/** @param {number} id */
const remove = (id) => api(`api/faults/${id}`, { method: "DELETE" });

/** @type {number | undefined} The fault that the form is to replace. */
let editing;

/** @param {Fault} [fault] leave it out to empty the form */
function edit(fault) {
  editing = fault?.id;
  form.reset();
  for (const [name, value] of Object.entries(fault ?? {})) {
    if (form.elements[name]) form.elements[name].value = value;
  }
  showFields();
  update($("h2", editor), fault ? "Change the fault" : "Add a fault");
  update($(".actions", editor), button(fault ? "Replace" : "Add", save, "primary"), fault && button("Cancel", async () => edit()));
  if (fault) form.elements.on.focus();
}

/** showFields leaves out the fields that belong to other effects. */
function showFields() {
  for (const label of $$("[data-for]", form)) label.hidden = label.dataset.for !== form.elements.do.value;
}

async function save() {
  if (!form.reportValidity()) return;
  const given = $$("label:not([hidden]) [name]", form).filter((field) => field.value.trim());
  await post("api/faults", Object.fromEntries(given.map((field) => [field.name, field.type === "number" ? field.valueAsNumber : field.value.trim()])));
  const replaced = editing;
  edit();
  if (replaced !== undefined) await remove(replaced);
}

table(card, () => ["api/faults"], (/** @type {Fault[]} */ items) => items.map(row));
update($(".actions", card), button("Remove all", () => api("api/faults", { method: "DELETE" }), "bad"));
form.addEventListener("input", showFields);
edit();

const frames = $("#frames");

/** @param {Frame} f */
const frameItem = (f) => messageItem(f, f.command, [f.headers.destination, `session ${f.session}`, f.user, clock(f.time)]);

const refreshFrames = messageList(frames, () => route("api/frames", { ...filters(frames), limit: 100 }), { noun: "frame", end: "last" },
  (/** @type {Frame[]} */ items) => items.map(frameItem).reverse());
update($(".actions", frames), button("Forget all", () => api("api/frames", { method: "DELETE" }), "bad"));
$("header", frames).addEventListener("input", refreshFrames);
