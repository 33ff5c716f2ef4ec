// The panel that explains one item: its reason, its paths, and the ways that its score splits.

import { FEEDBACK_WORDS, html, icon, titleOf, walkWithArrows } from "./dom.js";
import { drawGraph, relationWords, valueWords } from "./graph.js";

const PART_NAMES = {
  kgat: "KGAT",
  ripple: "Ripple attention",
  sigformer: "SIGformer",
  spectrum: "Spectrum",
  paths: "Paths through facts",
  neighbours: "Co-liked items",
  popularity: "Popularity",
  base: "Base, the same for every item",
};
const MOST_FACTS = 8;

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
  if (shares.base) rows.push({ label: PART_NAMES.base, value: shares.base, plain: true });
  return bars("because", "Score by history item", rows);
}

function factsOf(facts) {
  const rows = facts.slice(0, MOST_FACTS).map(({ relation, tail, name, contribution }) => ({
    label: `${relationWords(relation)}: ${name ?? (tail === null ? "a hidden item" : valueWords(relation, tail))}`,
    value: contribution,
  }));
  const others = facts.slice(MOST_FACTS);
  const rest = others.reduce((sum, fact) => sum + fact.contribution, 0);
  if (others.length) rows.push({ label: `${others.length} more`, value: rest, plain: true });
  return bars("facts", "Paths by fact", rows);
}

function pathsOf(paths) {
  const graph = drawGraph(paths);
  const rows = paths.map((path, index) => {
    const pick = () => select(index);
    const button = html("button", { onclick: pick, onfocus: pick, onpointermove: pick }, html("bdi", {}, path.text));
    button.title = `This path adds ${path.contribution.toPrecision(2)} to the score.`;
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
  const legend = [
    "Thicker lines have more attention.",
    paths.some((path) => path.kind === "behaviour") && "Dashed lines go through other people.",
  ];
  const caption = html("figcaption", { class: "muted" }, legend.filter(Boolean).join(" "));
  return [html("figure", {}, html("div", { class: "scroll" }, graph.element), caption), list];
}

export function showWhy(panel, answer, hasHistory) {
  const parts = Object.entries(answer.shares).map(([name, value]) => ({
    label: PART_NAMES[name] ?? name[0].toUpperCase() + name.slice(1),
    value,
    plain: name === "base",
  }));
  const splits = [contributions(answer), bars("shares", "Score by part", parts), answer.facts.length > 0 && factsOf(answer.facts)];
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
    hasHistory && html("div", { class: "splits" }, splits),
  );
  panel.removeAttribute("aria-busy");
  panel.replaceChildren(content);
}

export function clearWhy(panel) {
  panel.removeAttribute("aria-busy");
  panel.replaceChildren(html("p", { class: "muted" }, "Choose an item to see why it is recommended."));
}
