// The labelling page: it turns clicks and keys into edits, and draws the result.

import { $, api, attempt, element, follow, hasChanged, headline, say } from "/shared/page.js";
import { Editor, query } from "/edits.js";
import { area, bounds, boxOf, centre, corners, grown, holds, iou, longSide, overlapTest, shapeAt, shared, shortSide } from "/geometry.js";
import { setUpDialogs, showSession } from "/panels.js";
import { Tools } from "/tools.js";
import { View } from "/view.js";

const COLOURS = ["#00e5ff", "#ff6e40", "#d580ff", "#c6ff00", "#ff4081", "#448aff", "#ffd180", "#64ffda", "#ff8a80"];
const IGNORED = "__ignore__", SAME_OBJECT_IOU = 0.35, SLACK_PX = 3, SLOW_MS = 60000;

let classes = [], chosenClass = null, modelNumber = 0, hasOwnConfidence = false, recent = [];
let shownFrame = null, selected = null, proposal = null, offered = null, found = [], suggestions = [];
let suspects = [], suspectNumber = -1, suspect = null;
let place = decodeURIComponent(location.hash.slice(1)); // This may be a frame that would not open.

export const editor = new Editor(render);
export const view = new View($("canvas"), () => { tools.rescale(); showAccept(); });
const tools = new Tools(view, { draw, finish, click, remove, change });

// Drawing the page.

const colourOf = (label) => COLOURS[classes.indexOf(label) % COLOURS.length] ?? "#bbb";
const asShapes = (boxes) => boxes.filter(Boolean).map((box) => ({ points: corners(box) }));
const byClass = (shapes, style) =>
  [...Map.groupBy(shapes, (shape) => shape.label)].map(([label, own]) => ({ shapes: own, colour: colourOf(label), ...style }));

const settledBoxes = () => [...editor.labels.shapes.map(boxOf), ...editor.labels.rejected];

function openSuggestions() {
  const { state, finished } = editor.labels, least = $("confidence").valueAsNumber;
  if (state === "done" || state === "good" || !found.length) return [];
  const isSettled = overlapTest(settledBoxes(), SAME_OBJECT_IOU);
  const isFinished = (box) => finished.some((region) => holds(region, centre(box)));
  return found.filter((own) => own.confidence >= least && !isFinished(boxOf(own)) && !isSettled(boxOf(own)));
}

function showSaving() {
  const { frame, isSaved, failure } = editor;
  if (failure) headline("fault", "NOT SAVED", failure);
  else headline("", isSaved ? "Saved" : "Saving…", frame?.name ?? "");
  $("discard").hidden = !failure;
}

function render() {
  showSaving();
  if (!editor.frame) return;
  if (editor.frame.name !== shownFrame?.name) showFrame(editor.frame);
  const { state, shapes, finished } = editor.labels, isWhole = state === "done" || state === "good";
  if (selected && !shapes.includes(selected)) tools.select((selected = null));
  suggestions = [...openSuggestions(), ...(proposal ? [proposal] : [])];
  view.draw([
    { shapes: asShapes(isWhole ? [view.whole] : finished), colour: "#2ee66b", width: 3 },
    { shapes: asShapes([!isWhole && offered]), colour: "#ffe600", width: 3, isDashed: true },
    { shapes: asShapes([suspect?.xyxy]), colour: "#ffe600", fill: "#ffe60030", isDashed: true },
    ...byClass(suggestions, { isDashed: true }),
    ...byClass(shapes.filter((shape) => shape !== selected)),
  ]);
  $("state").textContent = state;
  $("confidence-value").textContent = $("confidence").valueAsNumber.toFixed(2);
  const isOff = {
    undo: !editor.past.length, redo: !editor.future.length, delete: !selected, fix: !suspect,
    finish: isWhole, done: isWhole || !shapes.length, good: isWhole || shapes.length > 0, reopen: !isWhole,
  };
  for (const [id, value] of Object.entries(isOff)) $(id).disabled = value;
  showAccept();
}

function showAccept() {
  if (!shownFrame) return;
  const count = acceptable().length;
  $("accept").replaceChildren(element("u", {}, "A"), `ccept ${count}`);
  $("accept").disabled = !count;
}

function showFrame(frame) {
  const { low, high, least, most } = frame.levels, before = shownFrame;
  // The contrast stays while the frames are alike, which 8-bit ones always are.
  for (const [id, value] of Object.entries({ low, high })) {
    if (JSON.stringify(before?.levels) !== JSON.stringify(frame.levels)) Object.assign($(id), { min: least, max: most, value });
  }
  Object.assign($("index"), { hidden: frame.index === null, max: frame.count - 1, value: frame.index });
  shownFrame = frame;
  place = frame.name;
  proposal = offered = suspect = null;
  found = [];
  tools.cancel();
  view.open(frame, levels());
  history.replaceState(null, "", `#${encodeURIComponent(frame.name)}`);
  fetchSuggestions();
}

function levels() {
  const [low, high] = [$("low").valueAsNumber, $("high").valueAsNumber];
  $("levels").textContent = `${low} to ${high}`;
  return { low, high };
}

function showClasses(names) {
  classes = names;
  if (!classes.includes(chosenClass)) chosenClass = classes[0];
  if (!hasChanged("classes", [classes, chosenClass])) return;
  $("classes").replaceChildren(...classes.map((name, at) => {
    const button = element("button", { ariaPressed: String(name === chosenClass), onclick: () => chooseClass(name) }, at < 9 ? `${at + 1} ${name}` : name);
    if (at < 9) button.dataset.key = at + 1;
    button.style.borderLeftColor = colourOf(name);
    return button;
  }));
  render();
}

// Edits.

function requireClass() {
  if (chosenClass) return true;
  say("Name a class first.");
  $("class-name").focus();
  return false;
}

function add(shapes, others = editor.labels.shapes) {
  if (!requireClass()) return;
  proposal = null;
  recent = [...recent, ...shapes].slice(-50);
  editor.edit({ shapes: [...others, ...shapes] });
}

function draw(points) {
  select(null);
  add([{ label: chosenClass, points, suggested: false }]);
}

const accepted = ({ label, points }) => ({ label: classes.includes(label) ? label : chosenClass, points, suggested: true });

function select(shape) {
  tools.select((selected = shape));
  render();
}

function replaceSelected(changes) {
  const before = selected;
  tools.select((selected = { ...before, ...changes }));
  editor.edit({ shapes: editor.labels.shapes.map((shape) => (shape === before ? selected : shape)) });
}

function change(points) {
  replaceSelected({ points });
}

function chooseClass(name) {
  chosenClass = name;
  if (selected && selected.label !== name) replaceSelected({ label: name });
  showClasses(classes);
}

function click(point, event) {
  if (tools.tool === "region") return;
  const shape = shapeAt([...editor.labels.shapes.filter(({ label }) => label !== IGNORED), ...suggestions], point, SLACK_PX / view.scale);
  if (shape && !suggestions.includes(shape)) return select(shape);
  const hadSelection = Boolean(selected);
  select(null);
  if (shape) add([accepted(event.shiftKey ? { ...shape, label: chosenClass } : shape)]);
  else if (!hadSelection && requireClass()) propose(point);
}

// The model's faint finding comes first, then what stands out in the pixels, then a box of the usual size.
async function proposed(point) {
  const [x, y] = point, isSettled = overlapTest(settledBoxes(), SAME_OBJECT_IOU);
  const faint = found.find((own) => holds(grown(boxOf(own), -shortSide(boxOf(own)) / 4), point) && !isSettled(boxOf(own)));
  if (faint && (tools.tool === "outline") === faint.points.length > 2) return faint.points;
  const own = [...editor.labels.shapes, ...recent].filter(({ label }) => label === chosenClass);
  const sizes = own.map((shape) => longSide(boxOf(shape))).sort((a, b) => a - b), size = sizes[sizes.length >> 1] ?? 0;
  const outline = await api(query("outline", { name: editor.frame.name, x, y, size }));
  if (tools.tool !== "box") return outline;
  const box = outline && bounds(outline);
  const isUsual = box && (new Set(own).size < 3 || (longSide(box) > 0.85 * sizes[0] && longSide(box) < 1.2 * sizes.at(-1)));
  if (isUsual) return corners(box);
  return size ? corners(shared(grown([x, y, x, y], size / 2), view.whole)) : null;
}

function propose(point) {
  const { name } = editor.frame;
  attempt("Nothing is proposed", async () => {
    const points = await proposed(point);
    if (name !== editor.frame.name) return;
    proposal = points && { label: chosenClass, points };
    if (!points) say("No object stands out there. Drag to draw it.");
    render();
  });
}

function discard(shape) {
  const { shapes, rejected } = editor.labels, isFromModel = shape.suggested || found.includes(shape);
  if (shape === proposal) proposal = null;
  if (!isFromModel && !shapes.includes(shape)) return render();
  editor.edit({ shapes: shapes.filter((own) => own !== shape), rejected: isFromModel ? [...rejected, boxOf(shape)] : rejected });
}

function remove(point) {
  const { shapes, finished } = editor.labels;
  if (tools.tool === "region") {
    const at = finished.findLastIndex((region) => holds(region, point));
    if (at >= 0) editor.edit({ finished: finished.toSpliced(at, 1) });
    return;
  }
  const shape = shapeAt([...shapes, ...suggestions], point, SLACK_PX / view.scale);
  if (shape) discard(shape);
}

function acceptable() {
  const { visible } = view;
  return suggestions.filter((own) => own !== proposal && [visible, offered ?? visible].every((box) => holds(box, centre(boxOf(own)))));
}

function finish(box) {
  const { finished, shapes } = editor.labels, region = box.map(Math.round);
  if (!area(region)) return;
  const others = finished.filter((own) => !corners(own).every((point) => holds(region, point)));
  if (area(region) < area(view.whole)) editor.edit({ finished: [...others, region] });
  else if (shapes.length) editor.edit({ state: "done" });
  else say("That is the whole frame, and it has no labels. Press Good if it shows no object.");
}

// Moving about.

function go(values) {
  return attempt("The frame is not opened", async () => {
    place = await api(query("place", { name: place, ...values }), "GET", undefined, SLOW_MS);
    await editor.open(place);
  });
}

function goToNext() {
  return attempt("There is no next region", async () => {
    await editor.requireSaved();
    const offer = await api("next", "POST", undefined, SLOW_MS);
    if (!offer) return say("No frame was found that is left to label.");
    if (!await editor.open(offer.frame)) return;
    offered = offer.region;
    view.show(offered);
    render();
  });
}

// A user who follows the offers is taken to the next one.
function finishing(action) {
  return () => {
    const wasOffered = Boolean(offered), before = editor.labels;
    action();
    if (editor.labels === before) return;
    offered = null;
    render();
    if (wasOffered) goToNext();
  };
}

async function fetchSuggestions() {
  const { name } = editor.frame, number = modelNumber;
  if (!number) return;
  const records = await api(query("suggestions", { name }), "GET", undefined, SLOW_MS).catch((error) => {
    say(`There are no suggestions: ${error.message}`, true);
    return [];
  });
  if (name !== editor.frame.name || number !== modelNumber) return;
  found = records.map(({ label, confidence, xyxy, outline }) => ({ label, confidence, points: outline ?? corners(xyxy) }))
    .filter((own) => area(boxOf(own)));
  render();
}

function showSuspect() {
  attempt("The frame is not opened", async () => {
    suspectNumber = (suspectNumber + 1) % suspects.length;
    const wanted = suspects[suspectNumber];
    if (!await editor.open(wanted.frame)) return;
    suspect = wanted;
    $("claim").textContent = `${suspectNumber + 1} of ${suspects.length}: ${suspect.claim}.`;
    view.show(grown(suspect.xyxy, 3 * longSide(suspect.xyxy)));
    render();
  });
}

function fixSuspect() {
  const { xyxy, labelled, found: label } = suspect, { shapes } = editor.labels, fit = (shape) => iou(boxOf(shape), xyxy);
  const wrong = shapes.filter((shape) => shape.label === labelled && fit(shape) > 0).sort((a, b) => fit(b) - fit(a))[0];
  const others = shapes.filter((shape) => shape !== wrong);
  const points = suspect.kind === "wrong class" && wrong ? wrong.points : corners(xyxy);
  suspect = null;
  if (label) add([accepted({ label, points })], others);
  else editor.edit({ shapes: others });
}

// Buttons and keys.

function chooseTool(name) {
  tools.cancel();
  tools.tool = name;
  for (const button of document.querySelectorAll("[data-tool]")) button.ariaPressed = String(button.dataset.tool === name);
}

const typedClass = () => $("class-name").value.trim().replace(/\s+/g, " ");
const changeClasses = (method, body) => attempt("The classes are not changed", async () => {
  await editor.requireSaved();
  const names = await api("classes", method, body, SLOW_MS);
  chosenClass = names.find((name) => name.toLowerCase() === typedClass().toLowerCase());
  $("class-name").value = "";
  $("class-name").blur();
  showClasses(names);
});

const buttons = {
  previous: () => go({ step: -1 }),
  following: () => go({ step: 1 }),
  next: goToNext,
  undo: () => attempt("Nothing is undone", () => editor.travel("past", "future")),
  redo: () => attempt("Nothing is redone", () => editor.travel("future", "past")),
  delete: () => discard(selected),
  discard: () => attempt("Nothing is discarded", () => editor.discard()),
  "zoom-in": () => view.zoom(1.5),
  "zoom-out": () => view.zoom(1 / 1.5),
  fit: () => view.show(view.whole),
  finish: finishing(() => finish(offered ?? view.visible)),
  done: finishing(() => editor.edit({ state: "done" })),
  good: finishing(() => editor.edit({ state: "good" })),
  reopen: () => editor.edit({ state: "partly done" }),
  accept: () => add(acceptable().map(accepted)),
  "add-class": () => changeClasses("POST", { name: typedClass() }),
  "rename-class": () => changeClasses("PUT", { old: chosenClass ?? "", new: typedClass() }),
  "next-suspect": showSuspect,
  fix: fixSuspect,
};
for (const [id, action] of Object.entries(buttons)) $(id).onclick = action;
for (const button of document.querySelectorAll("[data-tool]")) button.onclick = () => chooseTool(button.dataset.tool);
$("index").onchange = () => go({ index: $("index").value });
$("low").onchange = $("high").onchange = () => view.setLevels(levels());
$("low").oninput = $("high").oninput = levels;
$("confidence").oninput = () => { hasOwnConfidence = true; render(); };
$("class-name").onkeydown = ({ key }) => key === "Enter" && $("add-class").click();

const ALIASES = { Backspace: "Delete", "=": "+" };
addEventListener("keydown", (event) => {
  const key = ALIASES[event.key] ?? (event.key.length === 1 ? event.key.toLowerCase() : event.key);
  const isTyping = event.target.matches("input:not([type=range])") || (event.target.matches("input") && key.startsWith("Arrow"));
  if (isTyping || event.altKey || document.querySelector("dialog[open]")) return;
  const button = event.ctrlKey || event.metaKey
    ? { z: $(event.shiftKey ? "redo" : "undo"), y: $("redo") }[key]
    : [...document.querySelectorAll("[data-key]")].find((own) => own.dataset.key === key);
  // A key that is held down must not mark frame after frame as done.
  if (button) event.repeat && /^[adfgn]$/.test(key) || button.click();
  else if (event.ctrlKey || event.metaKey) return;
  else if (key === " " && !event.target.matches(":focus-visible")) tools.isPanning = true;
  else if (key === "h") view.shapes.hide();
  else if (key === "Enter" && tools.isBusy) tools.closeOutline();
  else if (key === "Escape") { tools.cancel(); proposal = offered = null; select(null); }
  else return;
  event.preventDefault();
});
for (const kind of ["keyup", "blur"]) addEventListener(kind, () => { tools.isPanning = false; view.shapes.show(); });
// A button that kept the focus after a click would take the Space that is meant for panning.
addEventListener("click", ({ detail }) => detail && document.activeElement.matches("button") && document.activeElement.blur());
addEventListener("beforeunload", (event) => editor.isSaved || event.preventDefault());

chooseTool("box");
setUpDialogs((name) => { place = name; go({}); });
go({});
api("suspects").then((listed) => {
  suspects = listed;
  $("suspects").hidden = !listed.length;
  $("claim").textContent = `The model doubts ${listed.length}.`;
});
follow(async (state) => {
  showSaving();
  showClasses(state.classes);
  showSession(state);
  if (!editor.frame || tools.isBusy) return;
  if (editor.isSaved && state.revision !== editor.revision) await editor.refresh().catch(() => {});
  if (state.model.number !== modelNumber) {
    modelNumber = state.model.number;
    if (!hasOwnConfidence) $("confidence").value = state.model.threshold;
    $("suggesting").hidden = !modelNumber;
    fetchSuggestions();
  }
}, () => query("state", { name: editor.frame?.name ?? "" }));
