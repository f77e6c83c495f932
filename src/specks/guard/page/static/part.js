// One part: its picture, its findings and their reviews. All of it changes at once.

import { $, age, api, attempt, element, settle, when } from "/shared/page.js";
import { count, joined, why } from "./words.js";

const MISSED = -1, UNKNOWN = "unknown", FEW = 2, MANY = 7;
const REST_MS = 1000, LOAD_MS = 30000; // Pictures of passes cost CPU, so not every one is shown.
export let shown = null;
let wanted = {}, loaded = null, loadedAt = -Infinity, isLoading = false, hasFailed = false, beforeReview = null;

export const onReview = (listener) => { beforeReview = listener; };

// Each button keeps the part that it was made for, whatever is shown by the time it is pressed.
function review(part, finding, isReal, label = null) {
  beforeReview(part.id);
  const body = { time: part.time, finding, is_real: isReal, label };
  return attempt("The review is not saved", () => api(`inspections/${part.id}/review`, "POST", body));
}

function place(part, { xyxy_mm: mm, camera }) {
  return mm ? `${Math.round((mm[0] + mm[2]) / 2)}, ${Math.round((mm[1] + mm[3]) / 2)} mm` : part.cameras[camera];
}

async function openFinding(part, index, src) {
  beforeReview(part.id);
  const finding = part.findings[index];
  const name = (label) => { $("finding").close(); review(part, index, true, label === finding.label ? null : label); };
  $("finding-title").textContent = joined(
    `Finding ${index + 1} of ${when(part.time)}`, `${finding.label} ${finding.confidence.toFixed(2)}`, place(part, finding));
  $("finding-picture").src = src;
  $("new-class").value = "";
  $("name-class").onclick = () => $("new-class").value.trim() && name($("new-class").value);
  $("classes").replaceChildren();
  $("finding").showModal();
  const classes = await api(`classes?product=${part.product ?? 0}`).catch(() => []);
  $("classes").replaceChildren(...classes.map((label) => element("button", { onclick: () => name(label) }, label)));
}

function card(part, finding, index) {
  const src = `/api/inspections/${part.id}/findings/${index}.jpg`, onclick = () => openFinding(part, index, src);
  const none = element("span", { className: "no-picture note" }, "No picture");
  const picture = element("img", { loading: "lazy", src, alt: "", onclick, onerror: () => picture.replaceWith(none) });
  const choice = (word, isReal) => element("button", {
    className: word.toLowerCase(),
    onclick() { review(part, index, this.ariaPressed === "true" ? null : isReal); },
  }, word);
  const title = element("button", { className: "title", onclick }, element("b"), element("span", { className: "note" }));
  return element("div", { className: "finding" }, part.layout ? picture : none, title, choice("Real", true), choice("False", false));
}

function placed(className, [x1, y1, x2, y2], ...children) {
  const box = element("div", { className }, ...children), percent = (share) => `${100 * share}%`;
  const [left, top, width, height] = [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1].map(percent);
  Object.assign(box.style, { left, top, width, height });
  return box;
}

function showPicture(part, view) {
  if (!view) {
    const cause = part.outcome === "pass" ? "Only a sample of passes keep their frames."
      : "Its frames were never taken, or have been deleted to make room.";
    return $("picture").replaceChildren(element("p", {}, part.trouble ?? `No picture. ${cause}`));
  }
  const { aspect, marks, missing } = part.layout;
  document.body.dataset.shape = aspect < 0.8 ? "tall" : aspect > 3.5 ? "long" : "";
  document.body.style.setProperty("--aspect", aspect);
  $("picture").replaceChildren(element("figure", {}, view,
    ...missing.map(({ name, box }) => placed("missing", box, `No frame from ${name}`)),
    ...marks.map((box, index) => placed(box[2] > 0.85 ? "mark at-right" : "mark", box, element("b", {}, index + 1)))));
}

function showFindings(part) {
  const notes = [part.fault && why(part), part.outcome === "pass" && !part.findings.length && "Nothing was found."];
  $("findings").replaceChildren(
    ...notes.filter(Boolean).map((note) => element("p", {}, note)),
    ...part.findings.map((finding, index) => card(part, finding, index)));
  $("findings").className = part.findings.length <= FEW ? "few" : part.findings.length >= MANY ? "many" : "";
  $("part-list").scrollTop = 0;
  $("missed").onclick = () => review(part, MISSED, $("missed").ariaPressed === "true" ? null : true);
  settle($("part").querySelectorAll(".finding button, #missed"));
}

function showReviews(part) {
  const { findings, reviews } = part, marks = document.querySelectorAll(".mark");
  document.querySelectorAll(".finding").forEach((box, index) => {
    const finding = findings[index], own = reviews[index], label = own?.label ?? finding.label;
    const [title, real, unreal] = box.querySelectorAll("button"), needsClass = Boolean(own?.is_real) && label === UNKNOWN;
    title.firstChild.textContent = `${index + 1}. ${label}`;
    title.lastChild.textContent = needsClass ? "Name its class" : joined(finding.confidence.toFixed(2), place(part, finding));
    title.classList.toggle("fault", needsClass);
    [real.ariaPressed, unreal.ariaPressed] = [own?.is_real === true, own?.is_real === false];
    marks[index]?.classList.toggle("false", own?.is_real === false);
  });
  const done = findings.filter((_, index) => reviews[index]).length;
  const shadow = { pass: "would pass it", reject: "would reject it", fault: "would give a fault" }[part.shadow];
  const whose = part.outcome === "pass" ? "shadow finding" : "finding";
  $("progress").textContent = joined(
    findings.length && `${done} of ${count(findings.length, whose)} reviewed`, shadow && `The shadow ${shadow}`);
  $("missed").ariaPressed = MISSED in reviews;
  $("part-foot").hidden = !part.id || Boolean(part.trouble);
}

async function fetched(source, fallback) {
  const bare = (trouble) => ({ part: { ...fallback, findings: [], reviews: {}, trouble } });
  if (!source) return bare("This stop is not on record yet, so it has no picture.");
  try {
    const part = await api(`inspections/${source}`, "GET", undefined, LOAD_MS);
    if (!part.id) return { part: { ...part, findings: [], trouble: "No picture. The store was out of order." } };
    if (!part.layout || identity(part) === identity(shown)) return { part };
    const view = element("img", { id: "view", src: `/api/inspections/${part.id}/view.jpg`, alt: "The whole part" });
    await view.decode();
    return { part, view };
  } catch (error) {
    return { ...bare(`This part cannot be shown: ${error.message}`), isFailure: true };
  }
}

const identity = (part) => part && JSON.stringify([part.id, part.time, part.findings.length, part.layout, part.trouble]);

async function load(key, source, fallback) {
  isLoading = true;
  const { part, view, isFailure } = await fetched(source, fallback);
  if (identity(part) !== identity(shown)) {
    showPicture(part, view);
    showFindings(part);
  }
  showReviews(shown = { ...part, isLive: source === "latest" });
  showCaption();
  [loaded, loadedAt, hasFailed, isLoading] = [key, performance.now(), isFailure, false];
}

function showCaption() {
  const { held, alarm, latest } = wanted, isAlarms = alarm && shown?.time === alarm.time;
  const isWanted = held ? shown?.id === held : alarm ? isAlarms : !shown || shown.isLive || shown.time === latest?.time;
  const isLatest = shown && (shown.time === latest?.time || (isWanted && !held && !alarm));
  const [role, word] = !shown ? ["", ""] : isAlarms ? ["alarm", "ALARM'S PART"] : isLatest ? ["", "LIVE"] : ["earlier", "EARLIER PART"];
  document.body.dataset.role = role;
  document.body.classList.toggle("loading", !isWanted);
  $("role").textContent = word;
  $("live").hidden = role !== "earlier" && !(held && alarm && !isAlarms);
  if (!shown?.time) return $("shown").replaceChildren(shown ? "" : "No inspection yet.");
  const product = shown.product_name ?? shown.product ?? null;
  $("shown").textContent = `${shown.outcome.toUpperCase()} at ${when(shown.time)}, ${age(shown.time)}\n${joined(
    shown.part_id && `Part ${shown.part_id}`, product !== null && `Product ${product}`, shown.id && `No. ${shown.id}`,
    shown.ms && `${Math.round(shown.ms)} ms`)}`;
}

// Shows the part that a person holds, or else the oldest alarm's, or else the latest.
export function followPart(asked) {
  const { held, alarm, latest, revision } = wanted = asked;
  const [source, fallback] = held ? [held, { id: held }]
    : alarm ? [alarm.entry_id, { id: alarm.entry_id, time: alarm.time, outcome: alarm.outcome }] : ["latest", latest];
  const key = JSON.stringify([source, fallback?.time, revision]), hasRested = performance.now() - loadedAt > REST_MS;
  const isNextPass = source === "latest" && shown?.isLive && latest?.outcome === "pass";
  if (isLoading) return showCaption();
  if (!fallback) {
    shown = loaded = null;
    $("part-foot").hidden = true;
    for (const id of ["picture", "findings", "progress"]) $(id).replaceChildren();
  } else if (key === loaded ? hasFailed && hasRested : hasRested || !isNextPass) {
    load(key, source, fallback);
  }
  showCaption();
}

$("close-finding").onclick = () => $("finding").close();
$("new-class").onkeydown = (event) => { if (event.key === "Enter") { event.preventDefault(); $("name-class").click(); } };
