// The list of earlier parts, and the search in it.

import { $, api, element, say, when } from "/shared/page.js";
import { KINDS, joined, query, secondsIn, why } from "./words.js";

const REFRESH_MS = 1000, TOUCH_MS = 3000;
let entries = [], seen = null, asked = 0, askedAt = 0, touchedAt = -Infinity, isLoading = false, pages = 0, onPick = null;

function row(entry) {
  const review = { begun: "partly reviewed", real: "real", false: "false" }[entry.review];
  const shadow = entry.shadow && entry.shadow !== entry.outcome && `shadow: ${entry.shadow}`;
  return element("button", { value: entry.id, onclick: () => onPick(entry.id) },
    element("b", { className: KINDS[entry.outcome] }, entry.outcome),
    element("time", {}, when(entry.time)),
    element("span", { className: "why" }, joined(entry.part_id, entry.product_name, why(entry))),
    element("span", { className: "note" }, joined(shadow, review, `${Math.round(entry.ms)} ms`)));
}

async function load(isMore = false) {
  const turn = ++asked, part = $("search").value.trim(), until = secondsIn($("until"));
  $("show").disabled = $("until").disabled = Boolean(part);
  $("newest").hidden = !(part || until || isMore);
  [isLoading, askedAt] = [true, performance.now()];
  const onward = isMore && { before: entries.at(-1).id, skip: entries.length };
  try {
    // The minute that was typed is included.
    const found = await api(`history?${query({ part, show: $("show").value, until: until && until + 60, ...onward })}`);
    if (turn !== asked) return;
    [entries, pages] = isMore ? [[...entries, ...found.entries], pages + 1] : [found.entries, 1];
    $("rows")[isMore ? "append" : "replaceChildren"](...found.entries.map(row));
    if (!isMore) $("history-list").scrollTop = 0;
    $("no-rows").hidden = entries.length > 0;
    $("older").hidden = !found.has_more;
  } catch (error) {
    say(`The history cannot be read: ${error.message}`, true);
  } finally {
    isLoading = false;
  }
}

// The list follows the line only while nobody is using it, so no row moves from under a finger.
export function followHistory({ latest, revision }, shownId, pick) {
  onPick = pick;
  for (const button of $("rows").children) button.ariaCurrent = button.value === `${shownId}`;
  const news = `${latest?.time} ${revision}`, time = performance.now();
  const isInUse = pages > 1 || $("history-list").scrollTop > 0 || time - touchedAt < TOUCH_MS;
  if (isInUse && news !== seen) $("newest").hidden = false;
  if (news === seen || isLoading || isInUse || time - askedAt < REFRESH_MS) return;
  seen = news;
  load();
}

export function showOnly(kind) {
  [$("show").value, $("search").value, $("until").value] = [kind, "", ""];
  load();
}

for (const id of ["search", "show", "until"]) $(id).oninput = () => load();
$("older").onclick = () => load(true);
$("newest").onclick = () => showOnly($("show").value);
$("rows").onpointerdown = $("rows").onpointermove = () => { touchedAt = performance.now(); };
