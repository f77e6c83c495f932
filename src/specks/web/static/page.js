// What the live pages share. Text only ever goes in through textContent. A page starts with:
//   <div id="status">
//     <header role="status"><b id="word"></b><span id="reason"></span></header>
//     <section id="alarm" hidden></section>
//   </div>
// What follows in <main> is greyed while the page has no link.

const POLL_MS = 250, ANSWER_MS = 2000, ACTION_MS = 10000, SETTLE_MS = 700, MESSAGE_MS = 5000;

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A button that is made anew between a press and its release is never clicked, so what holds
// buttons is drawn only if this says that its content has changed.
const drawn = new Map();
export function hasChanged(name, content) {
  const before = drawn.get(name);
  return drawn.set(name, JSON.stringify(content)).get(name) !== before;
}

// Buttons that have just changed their meaning rest for a moment, as a finger may be on its way.
export function settle(buttons) {
  for (const button of buttons) {
    button.disabled = true;
    clearTimeout(button.timer);
    button.timer = setTimeout(() => { button.disabled = false; }, SETTLE_MS);
  }
}

export function headline(kind, word, reason) {
  document.querySelector("header").className = kind;
  $("word").textContent = word;
  $("reason").textContent = $("reason").title = reason;
}

export function tiles(id, values) {
  const tile = ([name, value]) => element("div", {}, element("b", {}, value ?? "–"), name);
  $(id).replaceChildren(...Object.entries(values).map(tile));
}

// Times are seconds since 1970. Ages go by the station's clock, as a panel's own is often wrong.

let clockOffset = Date.now() / 1000 - performance.now() / 1000;
export const now = () => clockOffset + performance.now() / 1000;
export const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString();

// Gives the time, after its date unless that is today.
export function when(seconds) {
  const day = (at) => new Date(1000 * at).toLocaleDateString(undefined, { dateStyle: "medium" });
  return day(seconds) === day(now()) ? clock(seconds) : `${day(seconds)} ${clock(seconds)}`;
}

export function age(seconds) {
  const past = now() - seconds;
  if (past < -2) return "before the clock was set back";
  const [unit, size] = [["days", 86400], ["h", 3600], ["min", 60]].find(([, s]) => past >= 2 * s) ?? ["s", 1];
  return `${Math.floor(Math.max(past, 0) / size)} ${unit} ago`;
}

// Requests. A failure is an Error whose message can be shown.

async function request(path, options) {
  const response = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error("This page cannot reach Specks.");
  });
  clockOffset = response.headers.get("Specks-Time") - performance.now() / 1000;
  if (response.ok) return response;
  const isJson = response.headers.get("Content-Type") === "application/json";
  const cause = isJson ? (await response.json()).detail : await response.text();
  throw new Error(cause[0]?.msg ?? cause);
}

export async function api(path, method = "GET", body = undefined, limitMs = ACTION_MS) {
  const content = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  return (await request(path, { method, signal: AbortSignal.timeout(limitMs), ...content })).json();
}

const message = element("button", { id: "message", role: "alert", hidden: true, onclick: () => say("") });
document.body.append(message);

// A failure stays on the screen until it is tapped or another action is tried.
export function say(text, isFailure = false) {
  clearTimeout(message.timer);
  Object.assign(message, { textContent: text, hidden: !text, className: isFailure ? "fault" : "" });
  if (!isFailure) message.timer = setTimeout(() => { message.hidden = true; }, Math.max(MESSAGE_MS, 100 * text.length));
}

// Runs `action`, and returns whether it worked. If not, the page says `failure` and the cause.
export async function attempt(failure, action) {
  say("");
  try {
    await action();
    return true;
  } catch (error) {
    say(`${failure}: ${error.message}`, true);
    return false;
  }
}

// A link would replace the page with any error, and a kiosk has no way back.
export async function download(button, path) {
  button.disabled = button.ariaBusy = true;
  await attempt("Nothing was downloaded", async () => {
    const response = await request(path);
    const name = response.headers.get("Content-Disposition").match(/filename="(.*)"/)[1];
    const href = URL.createObjectURL(await response.blob().catch(() => {
      throw new Error("the download broke off.");
    }));
    element("a", { href, download: name }).click();
    setTimeout(URL.revokeObjectURL, 60000, href);
    say(`Downloaded ${name}. ${decodeURIComponent(response.headers.get("Specks-Note") ?? "")}`.trim());
  });
  button.disabled = button.ariaBusy = false;
}

// Polls the state and hands it to `show`. A page that has lost its station never shows good news.
export async function follow(show, path = () => "state") {
  for (let heardAt = null; ; await new Promise((wake) => setTimeout(wake, POLL_MS))) {
    try {
      await show(await api(path(), "GET", undefined, ANSWER_MS));
      heardAt = now();
      document.body.classList.remove("stale");
    } catch (error) {
      headline("fault", "NO LINK", `${error.message}${heardAt ? ` What it shows is from ${age(heardAt)}.` : ""}`);
      document.body.classList.add("stale");
    }
  }
}

// Alarms. The bar holds the oldest, and Confirm confirms that one alone. A list holds the others.

const alarmText = element("span", { id: "alarm-text" });
const confirmOne = element("button", { id: "confirm" }, "Confirm");
const showOldest = element("button", { id: "show-alarm", hidden: true }, "Show");
const openList = element("button", { id: "list-alarms", onclick: () => alarmList.showModal() });
const alarmRows = element("div", { className: "list" });
const confirmAll = element("button", { id: "confirm-all" });
const closeList = element("button", { autofocus: true, onclick: () => alarmList.close() }, "Close");
const alarmList = element("dialog", { id: "alarm-list" },
  element("h2", {}, "Waiting alarms, oldest first"), alarmRows, element("div", { className: "row" }, closeList, confirmAll));
$("alarm")?.replaceChildren(alarmText, openList, showOldest, confirmOne);
document.body.append(alarmList);

// The first argument is `AlarmList.to_json()`, and the station serves `alarm_routes`. Options:
//   title(alarm)    gives the alarm's name, in place of its outcome.
//   frame(alarm)    gives the address of its picture for the list, or nothing.
//   onPick(alarm)   is called when a person asks to see it.
//   onConfirmed()   is called after a confirmation from this page.
//   isElsewhere     says that the page shows something else, so Show takes the place of Confirm.
export function showAlarms({ count, oldest, newest }, options = {}) {
  const { title = (alarm) => alarm.outcome, frame, onPick, onConfirmed, isElsewhere = false } = options;
  const [first] = oldest, cause = (alarm) => (alarm.cause ? `: ${alarm.cause}` : "");
  $("alarm").hidden = !count;
  if (hasChanged("oldest alarm", [first?.number, isElsewhere])) settle([confirmOne]);
  if (!count) return alarmList.close();

  const confirm = (last) => async () => {
    alarmList.close();
    const send = () => api(`confirm?first=${first.number}&last=${last}`, "POST");
    if (await attempt("The alarm is not confirmed", send)) onConfirmed?.();
  };
  alarmText.textContent = alarmText.title = `ALARM at ${when(first.time)}, ${title(first)}${cause(first)}`;
  openList.textContent = `${count} waiting`;
  confirmOne.onclick = confirm(first.number);
  showOldest.onclick = () => onPick(first);
  [confirmOne.hidden, showOldest.hidden] = [isElsewhere, !isElsewhere];

  // An open list gains no alarms, so Confirm all never takes one that came just before the press.
  if (alarmList.open && !hasChanged("listed alarm", first.number)) return;
  hasChanged("listed alarm", first.number);
  confirmAll.textContent = count > 1 ? `Confirm all ${count}` : "Confirm";
  confirmAll.onclick = confirm(newest);
  if (!hasChanged("alarm list", oldest)) return;
  alarmRows.replaceChildren(...oldest.map((alarm) => {
    const src = frame?.(alarm), onclick = () => { alarmList.close(); onPick(alarm); };
    const picture = src ? [element("img", { loading: "lazy", src, alt: "", onerror() { this.replaceWith("(no picture)"); } })] : [];
    const text = element("span", {}, element("b", {}, `${when(alarm.time)}, ${title(alarm)}`), cause(alarm));
    return element(onPick ? "button" : "div", onPick && { onclick }, ...picture, text);
  }));
}
