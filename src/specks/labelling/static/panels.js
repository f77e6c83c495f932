// The parts of the page that only show the session: the model, the final training and the frames.

import { $, api, attempt, element } from "/shared/page.js";
import { query } from "/edits.js";

const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

function scoreText(score) {
  const { map50, objects, trained_on, earlier_map50, earlier_trained_on, more_helps } = score;
  const now = `mAP50 ${map50.toFixed(2)} on ${count(objects, "object")} that it did not train on.`;
  if (more_helps === null) return `${now} It is too early to say whether more labels help.`;
  const verdict = more_helps ? "More labels still help" : "The latest labels helped little";
  return `${now} ${verdict}: it scored ${earlier_map50.toFixed(2)} with ${earlier_trained_on} labels, and now has ${trained_on}.`;
}

// Text that is set anew loses its selection, and the command is there to be copied.
function write(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

export function showSession({ model, final, states, objects, files }) {
  write("learning", model.status);
  write("score", model.score ? scoreText(model.score) : model.is_live ? "There is no score yet: finish a few more regions." : "");
  const frames = ["done", "partly done", "good"].map((state) => `${states[state] ?? 0} ${state}`);
  write("counts", `${count(objects, "label")}. Frames: ${frames.join(", ")}, from ${count(files, "file")}.`);
  const isRunning = final.state === "running";
  write("train", isRunning ? "Stop training" : "Train");
  $("train").onclick = () => attempt("The training is not changed", () =>
    (isRunning ? api("final", "DELETE") : api(query("final", { minutes: $("minutes").value }), "POST")));
  $("final").hidden = final.state === "idle";
  write("final-log", final.lines.slice({ running: -1, finished: -3 }[final.state] ?? 0).join("\n") || "Starting.");
  write("command", final.detect);
  if (final.state === "finished" && $("result").hidden) {
    $("result").hidden = false;
    $("result").scrollIntoView();
  }
  $("result").hidden = final.state !== "finished";
}

export function setUpDialogs(open) {
  let asked = 0;
  const list = () => attempt("The frames are not listed", async () => {
    const number = ++asked, state = $("filter").value;
    const rows = await api(query("frames", { text: $("search").value, ...(state && { state }) }));
    const row = ([name, own]) => element("button", { onclick: () => { $("frames").close(); open(name); } },
      element("span", {}, name), element("span", { className: "note" }, own));
    if (number === asked) $("rows").replaceChildren(...rows.map(row));
  });
  $("list").onclick = () => { $("frames").showModal(); list(); };
  $("search").oninput = $("filter").onchange = list;
  $("help").onclick = () => $("keys").showModal();
  for (const button of document.querySelectorAll("[data-close]")) button.onclick = () => button.closest("dialog").close();
}
