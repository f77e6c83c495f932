import { $, api, clock, element, follow, headline, showAlarms, tiles } from "/shared/page.js";

const KINDS = { pass: "good", reject: "bad", fault: "fault" };
let latest = null, alarmed = null, picked = null, shown = null;
let seen = null, before = 0, oldest = 0, stopsOnly = false;

function why({ details }) {
  if (details.fault) return details.fault.replaceAll("_", " ");
  const labels = [...new Set(details.findings.map((finding) => finding.label))];
  return details.objects > 1 ? `${details.objects} objects: ${labels.join(", ")}` : labels.join("");
}

function closeUp(entry, finding, index) {
  const mm = finding.xyxy_mm;
  const place = mm
    ? `${Math.round((mm[0] + mm[2]) / 2)}, ${Math.round((mm[1] + mm[3]) / 2)} mm`
    : entry.details.cameras[finding.camera].name;
  const picture = element("img", { src: `/api/inspections/${entry.id}/findings/${index}.jpg`, alt: "" });
  const title = element("b", {}, `${index + 1}. ${finding.label} ${finding.confidence.toFixed(2)}`);
  return element("figure", {}, picture, element("figcaption", {}, title, element("br"), place));
}

// The inspection that raised the alarm stays on the screen until a person confirms it.
function showInspection() {
  const entry = picked ?? alarmed ?? latest;
  $("live").hidden = !picked;
  if (!entry?.id) return;
  if (entry.id !== shown?.id) {
    const cause = entry.details.cause ? `: ${entry.details.cause}` : "";
    $("shown").textContent = `${clock(entry.time)}, request ${entry.details.request}, ${entry.outcome}${cause}`;
    $("view").src = `/api/inspections/${entry.id}/view.jpg`;
    $("findings").replaceChildren(...entry.details.findings.map((f, i) => closeUp(entry, f, i)));
  }
  shown = entry;
  $("review").hidden = entry.details.objects === 0;
  for (const review of ["real", "false"]) $(review).ariaPressed = entry.review === review;
}

function historyRow(entry) {
  const pick = () => { picked = entry; showInspection(); };
  const cells = [clock(entry.time), entry.outcome, why(entry), Math.round(entry.details.ms), entry.review ?? ""]
    .map((text) => element("td", {}, text));
  cells[1].className = KINDS[entry.outcome];
  const title = new Date(1000 * entry.time).toLocaleString();
  return element("tr", { title, tabIndex: 0, onclick: pick, onkeydown: (e) => e.key === "Enter" && pick() }, ...cells);
}

async function showHistory(alarm) {
  const history = await api(`history?before=${before}&passes=${!stopsOnly}`);
  const { counts, entries } = history;
  tiles("counts", { passed: counts.pass ?? 0, rejected: counts.reject ?? 0, faults: counts.fault ?? 0 });
  const whole = (ms) => ms && Math.round(ms);
  tiles("times", { median: whole(history.median_ms), slowest: whole(history.slowest_ms), deadline: history.deadline_ms });
  $("history").replaceChildren(...entries.map(historyRow));
  $("newest").hidden = !before;
  oldest = entries.at(-1)?.id ?? 0;
  latest = entries.find((entry) => entry.id === latest?.id) ?? latest;
  alarmed = alarm ? history.alarm : null;
  if (alarmed) $("alarm-text").textContent = `ALARM: ${alarmed.outcome} at ${clock(alarmed.time)}, ${why(alarmed)}`;
  showInspection();
}

async function show({ registers, trouble, alarms, latest: last }) {
  if (trouble) headline("fault", "NOT READY", trouble);
  else if (!last) headline("", "READY", "Waiting for the robot.");
  else {
    const reason = last.details.fault ? `${why(last)} (code ${last.details.fault_code})` : why(last);
    // An old pass loses its green.
    const kind = last.outcome === "pass" && Date.now() - showedAt(last) > 3000 ? "" : KINDS[last.outcome];
    headline(kind, last.outcome.toUpperCase(), `${clock(last.time)}  ${reason}`);
  }
  showAlarms(alarms);
  const now = `${last?.time} ${last?.id} ${alarms.count}`;
  if (now !== seen) {
    latest = last;
    $("alarm-text").textContent = "ALARM";
    await showHistory(registers.alarm).then(() => { seen = now; }, () => {});
  }
}

let lastTime = null, lastShownAt = 0;
function showedAt(entry) {
  if (entry.time !== lastTime) [lastTime, lastShownAt] = [entry.time, Date.now()];
  return lastShownAt;
}

function onClick(id, action) {
  $(id).onclick = async () => { await action(); seen = null; showInspection(); };
}

$("view").onload = $("view").onerror = (event) => { $("view").hidden = event.type === "error"; };
onClick("confirm", () => api("confirm", "POST"));
onClick("live", () => { picked = null; });
onClick("older", () => { before = oldest; });
onClick("newest", () => { before = 0; });
onClick("stops", () => { $("stops").ariaPressed = stopsOnly = !stopsOnly; before = 0; });
for (const review of ["real", "false"]) {
  onClick(review, async () => {
    const entry = shown;
    await api(`inspections/${entry.id}/review/${review}`, "POST");
    entry.review = review;
  });
}
follow(show);
