// The panel that explains one item: its reason, its paths, and the two ways that its score splits.

import { FEEDBACK_WORDS, html, icon, titleOf, walkWithArrows } from "./dom.js";
import { drawGraph } from "./graph.js";

const MODEL_NAMES = {
  kgat: "KGAT",
  ripple: "Ripple attention",
  sigformer: "SIGformer",
  neighbours: "Co-liked items",
  popularity: "Popularity",
};

const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(3)}`;

/** A table of values with bars. A row marked `plain` has no bar, and does not set the scale. */
function bars(id, caption, rows) {
  const most = Math.max(...rows.map((row) => (row.plain ? 0 : Math.abs(row.value)))) || 1;
  const line = ({ label, mark, value, plain }) =>
    html(
      "tr",
      { class: plain ? "plain" : value < 0 ? "negative" : null },
      html("th", { scope: "row", title: label }, mark, html("bdi", {}, label)),
      html("td", { class: "track" }, !plain && html("span", { "--part": Math.abs(value) / most })),
      html("td", { class: "number" }, signed(value)),
    );
  return html("table", { id, class: "bars" }, html("caption", {}, caption), html("tbody", {}, rows.map(line)));
}

function contributions({ because, rest, shares }) {
  const rows = because.map((entry) => ({
    label: titleOf(entry),
    mark: html("span", { role: "img", "aria-label": FEEDBACK_WORDS[entry.feedback] }, icon(entry.feedback)),
    value: entry.contribution,
  }));
  if (Math.abs(rest) > 1e-5) rows.push({ label: "The rest of the history", value: rest, plain: true });
  rows.push({ label: "Popularity", value: shares.popularity, plain: true });
  return bars("because", "Score by history item", rows);
}

function pathsOf(paths) {
  const graph = drawGraph(paths);
  const rows = paths.map((path, index) => {
    const pick = () => select(index);
    const button = html("button", { onclick: pick, onfocus: pick, onpointermove: pick }, html("bdi", {}, path.text));
    return html("li", {}, button);
  });
  function select(index) {
    if (rows[index].firstChild.getAttribute("aria-current") === "true") return;
    rows.forEach((row, place) => row.firstChild.setAttribute("aria-current", place === index));
    graph.light(index);
  }
  select(0);
  const list = html("ol", { id: "paths", "aria-label": "Paths" }, rows);
  walkWithArrows(list);
  const hasAttention = paths[0].edges[0].attention != null;
  const legend = [
    hasAttention && "Thicker lines have more attention.",
    paths.some((path) => path.kind === "behaviour") && "Dashed lines go through other people.",
  ];
  const caption = html("figcaption", { class: "muted" }, legend.filter(Boolean).join(" "));
  return [html("figure", {}, html("div", { class: "scroll" }, graph.element), caption), list];
}

export function showWhy(panel, answer, hasHistory) {
  const models = Object.entries(answer.shares).map(([name, value]) => ({ label: MODEL_NAMES[name] ?? name, value }));
  const content = html(
    "div",
    {},
    html(
      "div",
      { class: "heading" },
      html("h2", {}, "Why ", html("bdi", {}, titleOf(answer)), "?"),
      html("p", { class: "score" }, "score ", html("b", {}, answer.score.toFixed(3))),
    ),
    html("p", { id: "reason" }, html("bdi", {}, answer.reason)),
    !hasHistory && html("p", { class: "hint" }, "Like an item, or pick a user, and the paths behind each recommendation are drawn here."),
    hasHistory && answer.note && html("p", { id: "no-path", class: "muted" }, answer.note),
    answer.paths.length > 0 && pathsOf(answer.paths),
    hasHistory && html("div", { class: "splits" }, contributions(answer), bars("shares", "Score by model", models)),
  );
  panel.removeAttribute("aria-busy");
  panel.replaceChildren(content);
}

export function clearWhy(panel) {
  panel.removeAttribute("aria-busy");
  panel.replaceChildren(html("p", { class: "muted" }, "Choose an item to see why it is recommended."));
}
