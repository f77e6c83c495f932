// What the live pages share. Text only ever goes in through textContent.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export async function api(path, method = "GET") {
  const response = await fetch(`/api/${path}`, { method, signal: AbortSignal.timeout(2000) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export function headline(kind, word, reason) {
  document.querySelector("header").className = kind;
  $("word").textContent = word;
  $("reason").textContent = reason;
}

export function tiles(id, values) {
  const tile = ([name, value]) => element("div", {}, element("b", {}, value ?? "–"), name);
  $(id).replaceChildren(...Object.entries(values).map(tile));
}

export const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString();

export function showAlarms({ count }) {
  $("alarm").hidden = !count;
  $("confirm").textContent = count > 1 ? `Confirm all ${count}` : "Confirm";
}

// A page that has lost its application must never go on showing good news.
export async function follow(show, path = () => "state") {
  try {
    await show(await api(path()));
  } catch {
    headline("fault", "NO LINK", "This page cannot reach Specks.");
  }
  setTimeout(follow, 250, show, path);
}
