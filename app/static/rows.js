// One row of each of the page's three lists.

import { FEEDBACK_WORDS, html, icon, titleOf } from "./dom.js";

const VERBS = { like: "Like", dislike: "Dislike", undo: "Remove" };

function feedbackButton(entry, feedback, give) {
  const label = `${VERBS[feedback]} ${titleOf(entry)}`;
  const onclick = () => give(entry, feedback);
  const attributes = { type: "button", class: "round", "aria-label": label, title: VERBS[feedback], onclick };
  return html("button", attributes, icon(feedback));
}

const votes = (entry, give) => ["like", "dislike"].map((feedback) => feedbackButton(entry, feedback, give));

export const foundRow = (entry, give) => html("li", {}, html("bdi", {}, titleOf(entry)), votes(entry, give));

export function historyRow(entry, isChanged, give) {
  const word = FEEDBACK_WORDS[entry.feedback];
  return html(
    "li",
    { class: isChanged ? "changed" : null },
    html("span", { role: "img", "aria-label": word, title: word }, icon(entry.feedback)),
    html("bdi", {}, titleOf(entry)),
    feedbackButton(entry, "undo", give),
  );
}

export function itemRow(entry, isNew, choose, give) {
  const opener = html(
    "button",
    { class: "opener", "aria-controls": "why", onclick: () => choose(entry.item) },
    html("bdi", { class: "title" }, titleOf(entry)),
    html("bdi", { class: "muted" }, entry.reason),
  );
  return html("li", { "data-item": entry.item, class: isNew ? "new" : null }, opener, votes(entry, give));
}
