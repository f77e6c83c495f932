// The header, the tabs, and the choice of the part that is shown.

import { $, age, api, follow, hasChanged, headline, now, showAlarms } from "/shared/page.js";
import { followHistory, showOnly } from "./history.js";
import { followModels } from "./models.js";
import { followPart, onReview, shown } from "./part.js";
import { showReport } from "./report.js";
import { KINDS, count, joined, why } from "./words.js";

const FRESH_S = 3, COUNTS_EVERY_S = 5;
// A part that a person chose, or is reviewing, stays up for this long after the last touch.
const PICKED_MS = 120000, REVIEWED_MS = 15000;
let state = null, held = null, touchedAt = 0, countedAt = -Infinity;

const tabs = [...document.querySelectorAll("nav button")];
const tab = () => document.body.dataset.tab;

function openTab(name) {
  document.body.dataset.tab = name;
  for (const button of tabs) button.ariaPressed = button.dataset.tab === name;
  if (name === "report") showReport();
  draw();
}

function hold(id, forMs) {
  held = id ? { id, forMs } : null;
  touchedAt = performance.now();
  openTab("part");
}

function showHeader({ trouble, latest, is_linked: isLinked, product }) {
  if (trouble) headline("fault", "NOT READY", trouble);
  else if (!latest) headline("", "READY", "Waiting for the first request.");
  else {
    const isOldPass = latest.outcome === "pass" && Math.abs(now() - latest.time) > FRESH_S;
    const reason = `Latest part, ${age(latest.time)}\n${joined(why(latest), latest.part_id)}`;
    headline(isOldPass ? "" : KINDS[latest.outcome], latest.outcome.toUpperCase(), reason);
  }
  const asked = latest ? `PLC asked ${age(latest.time)}` : "PLC has not asked yet";
  const plc = isLinked === null ? asked : `PLC ${isLinked ? "linked" : "not linked"}`;
  $("link").textContent = ["Page linked.", `${plc}.`, product && `Product ${product}`].filter(Boolean).join("\n");
}

async function showCounts({ latest }) {
  if (Math.abs(now() - countedAt) < COUNTS_EVERY_S) return;
  if (!hasChanged("counts", [latest?.time, Math.floor(now() / 60)])) return;
  countedAt = now();
  const words = ({ passes, rejects, faults }) =>
    `24 h: ${joined(`${passes.toLocaleString()} passed`, count(rejects, "reject"), count(faults, "fault"))}`;
  $("counts").textContent = await api("counts").then(words, () => "");
}

function draw() {
  if (!state || document.body.classList.contains("stale")) return;
  const { alarms, latest, revision } = state, [alarm] = alarms.oldest;
  if (held && performance.now() - touchedAt > held.forMs) held = null;
  if (tab() === "part") followPart({ held: held?.id, alarm, latest, revision });
  if (tab() === "history") followHistory(state, shown?.id, (id) => hold(id, PICKED_MS));
  if (tab() === "models") followModels(() => { showOnly("disagreements"); openTab("history"); });
  showAlarms(alarms, {
    isElsewhere: tab() !== "part" || shown?.time !== alarm?.time,
    onPick: (picked) => hold(picked.number === alarm.number ? null : picked.entry_id, PICKED_MS),
    onConfirmed: () => { held = null; },
  });
  tabs.at(-1).classList.toggle("fault", state.has_model_error);
}

for (const button of tabs) button.onclick = () => openTab(button.dataset.tab);
for (const event of ["pointerdown", "keydown", "wheel"]) {
  addEventListener(event, () => { touchedAt = performance.now(); }, { passive: true });
}
$("live").onclick = () => hold(null);
onReview((id) => hold(id, held?.id === id ? held.forMs : REVIEWED_MS));
openTab("part");
follow((news) => {
  state = news;
  document.body.classList.remove("stale");
  showHeader(state);
  showCounts(state);
  draw();
});
