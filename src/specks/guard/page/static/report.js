// The shift report. The station counts, and words the tables as in report.html.

import { $, api, download, element, now, tiles } from "/shared/page.js";
import { query, secondsIn } from "./words.js";

const COUNT_MS = 600000, TYPING_MS = 700;
let asked = 0, typing = null;

const span = () => query({ start: secondsIn($("from")), end: secondsIn($("to")) });
const note = (text) => element("p", { className: "note" }, text);

function asTyped(seconds) {
  const date = new Date(1000 * seconds);
  return new Date(date - 60000 * date.getTimezoneOffset()).toISOString().slice(0, 16);
}

function table({ title, heading, rows, note: explanation, bars }) {
  const made = element("table", {}, element("tr", {}, ...heading.map((text) => element("th", {}, text))));
  rows.forEach((cells, index) => {
    const row = made.appendChild(element("tr", {}, ...cells.map((text) => element("td", {}, text))));
    if (bars) row.appendChild(element("td", { className: "bar" })).appendChild(element("div")).style.width = `${100 * bars[index]}%`;
  });
  return [element("h2", {}, title), rows.length ? made : "None.", note(explanation)];
}

export async function showReport() {
  const turn = ++asked, hours = $("span").value;
  if (hours !== "other") [$("from").value, $("to").value] = [hours && asTyped(now() - 3600 * hours), ""];
  tiles("totals", {});
  $("tables").replaceChildren(note("Counting …"));
  const report = await api(`report.json?${span()}`, "GET", undefined, COUNT_MS)
    .catch((error) => ({ tiles: {}, tables: [], summary: `There is no report: ${error.message}` }));
  if (turn !== asked) return;
  tiles("totals", report.tiles);
  $("tables").replaceChildren(note(report.summary), ...report.tables.flatMap(table));
}

$("span").onchange = showReport;
$("from").onchange = $("to").onchange = () => {
  $("span").value = "other";
  clearTimeout(typing);
  typing = setTimeout(showReport, TYPING_MS);
};
$("save-report").onclick = () => download($("save-report"), `report.html?${span()}`);
$("save-csv").onclick = () => download($("save-csv"), `inspections.csv?${span()}`);
