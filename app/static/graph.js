// Paths as a layered graph. Nodes are HTML, so that long names wrap; edges are SVG drawn between them.

import { html, svg } from "./dom.js";

const THINNEST = 1.5;
const THICKEST = 9;

export const relationWords = (relation) =>
  relation.split(/[./#]/).pop().replace(/(?<=[a-z])(?=[A-Z])|_/g, " ").toLowerCase();

/** An entity's name, without the relation that a number's name starts with. */
export const valueWords = (relation, id) => (id.startsWith(`${relation} `) ? id.slice(relation.length + 1) : id);

const DONE = {
  like: "liked",
  interaction: "liked",
  purchase: "bought",
  cart: "added to cart",
  click: "clicked",
  view: "viewed",
  watch: "watched",
  play: "played",
  skip: "skipped",
};

function describe(path, place) {
  const node = path.nodes[place];
  if (node.type === "user") return { label: "You" };
  if (place === path.nodes.length - 1) return { label: node.name, role: "target" };
  if (node.type === "people") return { label: `${node.count} people`, caption: "chose both" };
  const [into, out] = path.edges.slice(place - 1).map((edge) => edge.relation);
  if (place === 1) return { label: node.name, caption: DONE[path.edges[0].event] ?? path.edges[0].event };
  const isLast = place === path.nodes.length - 2;
  const relations = isLast && into !== out ? [into, out] : [into];
  const label = node.name ?? valueWords(into, node.id);
  return { label, caption: relations.map(relationWords).join(" → ") };
}

/** Merges the paths' nodes and edges. Each remembers the paths that it is on. */
function merge(paths) {
  const depth = Math.max(...paths.map((path) => path.nodes.length));
  const nodes = new Map();
  const edges = new Map();
  const byStart = paths.map((path) => paths.findIndex((other) => other.nodes[1].id === path.nodes[1].id));
  for (const index of [...paths.keys()].sort((a, b) => byStart[a] - byStart[b])) {
    const path = paths[index];
    const keys = path.nodes.map((node, place) => {
      const column = place === path.nodes.length - 1 ? depth - 1 : place;
      const key = JSON.stringify([column, node.type, node.type === "people" ? index : node.id]);
      if (!nodes.has(key)) nodes.set(key, { ...describe(path, place), type: node.type, column, on: [] });
      nodes.get(key).on.push(index);
      return key;
    });
    path.edges.forEach((edge, place) => {
      const key = keys[place] + keys[place + 1];
      const [from, to] = [nodes.get(keys[place]), nodes.get(keys[place + 1])];
      if (!edges.has(key)) edges.set(key, { ...edge, from, to, on: [] });
      edges.get(key).on.push(index);
    });
  }
  return { depth, nodes: [...nodes.values()], edges: [...edges.values()] };
}

function curve(edge, frame) {
  const [from, to] = [edge.from, edge.to].map((node) => node.element.getBoundingClientRect());
  const [x1, y1] = [from.right - frame.left, from.top + from.height / 2 - frame.top];
  const [x2, y2] = [to.left - frame.left, to.top + to.height / 2 - frame.top];
  return `M${x1} ${y1} C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
}

let observer;

/** Returns the graph's element, and a function that lights up one path. */
export function drawGraph(paths) {
  const { depth, nodes, edges } = merge(paths);
  const most = Math.max(...edges.map((edge) => edge.attention ?? 0)) || 1;
  for (const node of nodes) {
    node.element = html(
      "div",
      { class: `node ${node.role ?? node.type}`, title: node.label },
      node.caption && html("small", {}, node.caption),
      html("bdi", {}, node.label),
    );
  }
  for (const edge of edges) {
    const attention = edge.attention == null ? "" : `: attention ${edge.attention.toPrecision(2)}`;
    const isBehaviour = edge.from.type === "people" || edge.to.type === "people";
    edge.element = svg(
      "path",
      {
        class: isBehaviour ? "edge behaviour" : "edge",
        "stroke-width": THINNEST + ((THICKEST - THINNEST) * (edge.attention ?? 0)) / most,
      },
      svg("title", {}, relationWords(edge.relation) + attention),
    );
  }
  const columns = Array.from({ length: depth }, (_, column) =>
    html("div", { class: "column" }, nodes.filter((node) => node.column === column).map((node) => node.element)),
  );
  const canvas = svg("svg", {}, edges.map((edge) => edge.element));
  const label = `A graph of ${paths.length === 1 ? "the path" : "the paths"} listed below`;
  const element = html("div", { class: "graph", role: "img", "aria-label": label, "--inner": depth - 2 }, canvas, columns);

  observer?.disconnect();
  observer = new ResizeObserver(() => {
    const frame = element.getBoundingClientRect();
    for (const edge of edges) edge.element.setAttribute("d", curve(edge, frame));
  });
  observer.observe(element);

  function light(index) {
    for (const part of [...nodes, ...edges]) part.element.classList.toggle("lit", part.on.includes(index));
    canvas.append(...canvas.querySelectorAll(".lit"));
  }
  return { element, light };
}
