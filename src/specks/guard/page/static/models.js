// Each product's models, and the buttons that change them.

import { $, api, attempt, download, element, hasChanged, say, settle, when } from "/shared/page.js";
import { count, joined } from "./words.js";

const REFRESH_MS = 1000, LOAD_MS = 120000, ARMED_MS = 5000;
let askedAt = -Infinity, isLoading = false;

// A button that changes the line's verdicts takes two presses.
function action(title, path, done, isGrave = false) {
  const button = element("button", {}, title), disarm = () => Object.assign(button, { className: "", textContent: title });
  button.onclick = async () => {
    if (isGrave && !button.className) {
      Object.assign(button, { className: "fault", textContent: `${title}: press again` });
      settle([button]);
      return setTimeout(disarm, ARMED_MS);
    }
    disarm();
    button.disabled = button.ariaBusy = true;
    if (await attempt("Nothing has changed", () => api(path, "POST", undefined, LOAD_MS))) say(done);
    button.disabled = button.ariaBusy = false;
    askedAt = -Infinity;
  };
  return button;
}

const model = (role, own) => element("p", {}, element("b", {}, `${role}: `),
  own ? joined(own.name, own.sha256.slice(0, 12), `threshold ${own.threshold.toFixed(2)}`, `loaded ${when(own.loaded_at)}`) : "none");

function article(product, hasOthers, showDisagreements) {
  const { number, shadow } = product, path = `products/${number}`, row = (...buttons) => element("div", { className: "row" }, ...buttons);
  const trainingSet = element("button", { onclick: () => download(trainingSet, `reviewed.zip?product=${number}`) }, "Training set");
  const shadowButtons = shadow ? [
    element("button", { onclick: showDisagreements }, "Show disagreements"),
    action("Promote", `${path}/promote?sha256=${shadow.sha256}`, "The shadow is now the active model.", true),
    action("Drop", `${path}/drop`, "The shadow has stopped."),
  ] : [];
  return element("article", {},
    hasOthers || number ? element("h2", {}, joined(`Product ${number} ${product.name}`, product.is_current && "on the line")) : "",
    product.error ? element("p", { className: "fault" }, `Refused: ${product.error}`) : "",
    model("Active", product.active),
    row(action("Load model", `${path}/load`, "The model is loaded.", true), trainingSet, element("span", { className: "note" }, product.file)),
    model("Shadow", shadow),
    element("p", { className: "comparison" }),
    row(...shadowButtons, action("Load shadow", `${path}/load?as_shadow=true`, "The shadow file is loaded."),
      element("span", { className: "note" }, product.shadow_file)));
}

function compared(pairs) {
  const of = (...keys) => keys.reduce((sum, key) => sum + (pairs[key] ?? 0), 0);
  return joined(
    `${count(of(...Object.keys(pairs)), "part")} compared`,
    `${of("pass pass", "reject reject")} agree`,
    `${of("reject pass")} rejected only by the active model`,
    `${of("pass reject")} rejected only by the shadow`,
    `${count(of("pass fault", "reject fault"), "fault")} in the shadow`);
}

export async function followModels(showDisagreements) {
  if (isLoading || performance.now() - askedAt < REFRESH_MS) return;
  [isLoading, askedAt] = [true, performance.now()];
  const products = await api("products").catch(() => null); // The header tells of a lost link.
  isLoading = false;
  if (!products) return;
  if (hasChanged("products", products.map((product) => ({ ...product, comparison: null })))) {
    $("products").replaceChildren(...products.map((product) => article(product, products.length > 1, showDisagreements)));
    settle($("products").querySelectorAll("button"));
  }
  $("products").querySelectorAll(".comparison").forEach((line, index) => {
    line.textContent = products[index].shadow ? compared(products[index].comparison) : "";
  });
}
