import { $, api, attempt, clock, download, element, follow, hasChanged, headline, say, showAlarms, tiles, when } from "/shared/page.js";

// A title, the key and unit in pixels, and the physical key and unit.
const TRENDS = [
  ["velocity", "velocity_px_s", "px/s", "velocity_m_s", "m/s"],
  ["break-off", "breakoff_px", "px", "breakoff_um", "µm"],
  ["spacing", "spacing_px", "px", "spacing_um", "µm"],
  ["volume", "volume_px", "px³", "volume_pl", "pL"],
  ["satellites per drop", "satellites_per_drop", ""],
  ["angle", "angle_deg", "°"],
].map(([title, key, unit, physical, physicalUnit]) => {
  const canvas = element("canvas"), caption = element("figcaption");
  const figure = element("figure", {}, caption, canvas);
  $("trends").append(figure);
  return { title, key, unit, physical, physicalUnit, figure, canvas, caption };
});
const KEPT_S = 600, LABEL_PX = 62;
let points = [];
let nozzle = null, picked = null;  // The operator has asked for these, and else sees the live row.

const kind = (status) => ({ ok: "good", "no-picture": "fault" })[status] ?? "bad";
const words = (status) => status.replace("-", " ").replace("breakoff", "break-off");
const alarmFrame = ({ number, entry_id }) => `/api/alarm.jpg?number=${number}${entry_id ? `&entry=${entry_id}` : ""}`;

function plot(trend, { good, gap_s }) {
  const sample = points.findLast((point) => point[trend.physical] != null);
  const key = sample ? trend.physical : trend.key, unit = sample ? trend.physicalUnit : trend.unit;
  const values = points.map((point) => point[key]).filter((value) => value != null);
  trend.figure.hidden = !values.length;
  if (!values.length) return;
  trend.caption.textContent = unit ? `${trend.title}, ${unit}` : trend.title;

  const band = good?.[trend.key], factor = sample ? sample[key] / sample[trend.key] : 1;
  const limits = band ? [-1, 1].map((side) => factor * (band.value + side * band.tolerance)) : [];
  let low = Math.min(...values, ...limits), high = Math.max(...values, ...limits);
  // Without a least span, the noise of a steady jet would look like trouble.
  const room = Math.max(0.1 * (high - low), trend.physical ? 0.01 * high : 0.1);
  [low, high] = [trend.unit === "°" ? low - room : Math.max(low - room, 0), high + room];

  const { canvas } = trend, width = canvas.clientWidth, height = canvas.clientHeight;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d"), start = points[0].time, span = Math.max(points.at(-1).time - start, 10);
  const x = (time) => LABEL_PX + (width - LABEL_PX) * (time - start) / span;
  const y = (value) => height * (high - value) / (high - low);
  const fill = (colour, ...box) => { pen.fillStyle = colour; pen.fillRect(...box.map(Math.round)); };
  pen.scale(devicePixelRatio, devicePixelRatio);
  fill("#10141a", LABEL_PX, 0, width, height);
  if (band) fill("#17402a", LABEL_PX, y(limits[1]), width, y(limits[0]) - y(limits[1]));
  pen.beginPath();
  points.forEach((point, index) => {
    const isJoined = index && point.time - points[index - 1].time < gap_s;
    const before = isJoined ? points[index - 1] : point;
    if (point.status !== "ok") fill("#c81e1e", x(before.time), height - 5, x(point.time) - x(before.time) + 1, 5);
    if (point[key] != null) pen[!isJoined || before[key] == null ? "moveTo" : "lineTo"](x(point.time), y(point[key]));
  });
  Object.assign(pen, { strokeStyle: "#8fc2ff", lineWidth: 2, fillStyle: "#aab4c2", font: "13px system-ui", textAlign: "right" });
  pen.stroke();
  const label = (value) => value.toLocaleString(undefined, { maximumSignificantDigits: Math.abs(value) < 1 ? 2 : 4, notation: high > 1e5 ? "compact" : "standard" });
  pen.fillText(label(high), LABEL_PX - 6, 12);
  pen.fillText(label(low), LABEL_PX - 6, height - 2);
}

function eventRow({ time, status, cause }) {
  return element("tr", {}, element("td", {}, when(time)), element("td", {}, words(status), cause && `: ${cause}`));
}

function legendItem([name, rgb]) {
  const mark = element("span", {}, "■ ");
  mark.style.color = `rgb(${rgb})`;
  return element("span", {}, mark, name);
}

function showNozzles({ jets, values }) {
  const isRow = jets.length > 1, own = isRow && jets[nozzle];
  $("nozzles").hidden = $("whose").hidden = !isRow;
  $("whose").textContent = own ? `Nozzle ${nozzle + 1}: ${words(own.status)}` : `Medians of ${jets.length} nozzles`;
  tiles("values", own ? Object.fromEntries(Object.keys(values).map((name) => [name, own.values[name]])) : values);
  if (!hasChanged("nozzles", [nozzle, jets.map((jet) => jet.status)])) return;
  $("nozzles").replaceChildren(...jets.map(({ status }, index) => element(
    "button",
    { className: kind(status), ariaPressed: index === nozzle, onclick: () => { nozzle = index === nozzle ? null : index; } },
    element("b", {}, index + 1),
    status === "no-jet" ? "missing" : words(status),
  )));
}

function showFrame({ record, alarms }) {
  if (!alarms.oldest.some((alarm) => alarm.number === picked?.number)) picked = null;
  $("shown").hidden = !picked;
  if (picked) {
    $("shown-text").textContent = `Not live: ${words(picked.outcome)} at ${when(picked.time)}`;
    if ($("view").getAttribute("src") !== alarmFrame(picked)) $("view").src = alarmFrame(picked);
  } else if (!record.width) $("view").hidden = true;
  else if ($("view").complete) $("view").src = `/api/frame.jpg?frame=${record.frame}`;
  if (record.width) document.querySelector("main").className = record.width > 2 * record.height ? "wide" : "";
}

function show(state) {
  const { record, status, events, causes } = state;
  const faults = Object.entries(causes).map(([name, cause]) => `${words(name)}${cause && `: ${cause}`}`);
  const isRowFault = state.jets.length > 1 && causes[status];
  const notes = isRowFault
    ? [`${state.jets.filter((jet) => jet.status !== "ok").length} of ${state.jets.length} nozzles are bad – ${faults.join("; ")}.`]
    : [state.meaning, causes[status] && `(${causes[status]})`, faults.length > 1 && `Also ${faults.slice(1).join("; ")}.`];
  headline(kind(status), words(status).toUpperCase(), [...notes, state.trouble && `Records: ${state.trouble}`].filter(Boolean).join(" "));
  showAlarms(state.alarms, { title: (alarm) => words(alarm.outcome), frame: alarmFrame, onPick: (alarm) => { picked = alarm; } });
  showNozzles(state);
  showFrame(state);
  $("events").replaceChildren(...events.slice(0, 5).map(eventRow));
  $("legend").replaceChildren(...Object.entries(state.colours).map(legendItem));
  [$("csv").hidden, $("forget").hidden] = [!state.has_records, !state.good];
  $("frames").textContent = record.width ? `frame ${record.frame}, ${record.dropped} dropped` : "";

  if (!state.trend.length) return;
  const earlier = points.filter((point) => point.time < state.trend[0].time);
  points = [...earlier, ...state.trend].filter((point) => point.time > state.trend.at(-1).time - KEPT_S);
  $("span").textContent = `Trends, ${clock(points[0].time)} to ${clock(points.at(-1).time)}`;
  for (const trend of TRENDS) plot(trend, state);
}

$("view").onload = $("view").onerror = (event) => {
  $("view").hidden = event.type === "error";
  if ($("view").hidden && picked) say("No frame was kept of this alarm.");
};
$("live").onclick = () => { picked = null; };
$("csv").onclick = () => download($("csv"), "records.csv");
$("good").onclick = () => attempt("Not recorded", async () => say(await api("good", "POST")));
$("forget").onclick = () => confirm("Forget the good state? Drift raises no alarm until a new one is recorded.")
  && attempt("Not forgotten", async () => say(await api("good", "DELETE")));
follow(show, () => `state?since=${points.at(-1)?.time ?? 0}`);
