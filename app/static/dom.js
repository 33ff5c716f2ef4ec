// Text reaches the page only as text nodes and attribute values, so no title is read as markup.

export const $ = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const icon = (name) =>
  svg("svg", { class: `icon ${name}`, "aria-hidden": true }, svg("use", { href: `#icon-${name}` }));

export const titleOf = (entry) => entry.title || entry.item;

export const plural = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export const FEEDBACK_WORDS = { like: "Liked", tried: "Tried", dislike: "Disliked" };

/** Replaces a list's rows. Focus stays on the same control of the row that takes the old place. */
export function replaceRows(list, rows, fallback) {
  const focused = document.activeElement;
  const place = [...list.children].findIndex((row) => row.contains(focused));
  const control = place < 0 ? 0 : [...list.children[place].querySelectorAll("button")].indexOf(focused);
  list.replaceChildren(...rows);
  if (place < 0) return;
  const buttons = rows[Math.min(place, rows.length - 1)]?.querySelectorAll("button") ?? [];
  (buttons[control] ?? buttons[0] ?? fallback).focus({ preventScroll: true });
}

/** Lets the up and down arrows move between the same control of a list's rows. */
export function walkWithArrows(list) {
  list.addEventListener("keydown", (event) => {
    const row = event.target.closest("li");
    const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key];
    if (!next || row.parentElement !== list) return;
    const control = [...row.querySelectorAll("button")].indexOf(event.target);
    next.querySelectorAll("button")[control]?.focus();
    event.preventDefault();
  });
}
