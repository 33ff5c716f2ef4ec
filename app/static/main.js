// The page's state, and what each control does to it. Only the save button writes to the service.

import { hasKey, json, latestOnly, request, useKey } from "./api.js";
import { $, html, plural, replaceRows, walkWithArrows } from "./dom.js";
import { foundRow, historyRow, itemRow } from "./rows.js";
import { Taste } from "./taste.js";
import { clearWhy, showWhy } from "./why.js";

const PAGE = 10;
const MAX_ITEMS = 100;
const SHORT_HISTORY = 12;
const TYPING_PAUSE_MS = 150;

const narrow = matchMedia("(max-width: 760px)");
const stacked = matchMedia("(max-width: 1180px)");
const why = $("why");
const [askUser, askList, askWhy, askSearch] = Array.from({ length: 4 }, latestOnly);
// `isPinned`: the visitor chose the selected item, so it stays selected while it is in the list.
const view = { taste: new Taste(), k: PAGE, selected: null, isPinned: false, wholeHistory: false };

/** Wraps an action so that its failure shows on the page. */
const guarded = (action) => async (...values) => {
  try {
    $("error").hidden = true;
    await action(...values);
  } catch (error) {
    if (error.name === "AbortError") return;
    const needsKey = [401, 403].includes(error.status);
    if (needsKey) $("key-form").hidden = false;
    $("error").textContent = error.message;
    $("error").hidden = needsKey && !hasKey();
    if (needsKey) $("key").focus();
    else $("error").scrollIntoView({ block: "nearest" });
  }
};

function showHistory() {
  const { taste } = view;
  const entries = taste.entries();
  const limit = view.wholeHistory ? Infinity : stacked.matches ? 3 : SHORT_HISTORY;
  const rows = entries.slice(0, limit).map((entry) => historyRow(entry, taste.changes.has(entry.item), give));
  replaceRows($("history"), rows, $("history-title"));
  $("history-title").textContent = taste.user === null ? "Your history" : `History of user ${taste.user}`;
  const count = plural(entries.length, "item");
  $("history-note").textContent = taste.isStored
    ? `${count}.`
    : entries.length || taste.changes.size
      ? `${count}. ${taste.user === null ? "Nothing here is" : "Your changes are not"} stored.`
      : "Empty. Like a few items and watch the list change.";
  $("all-history").hidden = entries.length <= limit;
  $("all-history").textContent = `Show all ${entries.length.toLocaleString()}`;
  $("reset").hidden = taste.user === null && !entries.length;
  $("save").hidden = taste.user === null || !taste.changes.size;
  $("save").textContent = `Save ${plural(taste.changes.size, "change")} to this user`;
}

async function showList() {
  const { taste, k } = view;
  const answer = await (taste.isStored
    ? askList(`recommend/${encodeURIComponent(taste.user)}?k=${k}&explain=true`)
    : askList("recommend", { ...taste.lists(), k, explain: true }));
  const before = new Set([...$("items").children].map((row) => row.dataset.item));
  const rows = answer.items.map((entry) => itemRow(entry, before.size > 0 && !before.has(entry.item), choose, give));
  replaceRows($("items"), rows, $("items"));
  const source = answer.source === "personal" ? "Picked for this history." : "Popular items, until something is liked.";
  const degraded = answer.degraded ? " The live store did not answer, so recent feedback may be missing." : "";
  $("list-note").textContent = (answer.reason ?? source) + degraded;
  $("more").hidden = rows.length < k || k >= MAX_ITEMS;
  const kept = answer.items.find((entry) => view.isPinned && entry.item === view.selected);
  view.isPinned = kept !== undefined;
  await select((kept ?? (narrow.matches ? null : answer.items[0]))?.item ?? null);
}

/** Marks the chosen row. On a phone the explanation opens inside it. */
function placeWhy() {
  let home = document.querySelector("main");
  for (const row of $("items").children) {
    const isChosen = row.dataset.item === view.selected;
    row.firstChild.setAttribute("aria-expanded", isChosen);
    if (isChosen && narrow.matches) home = row;
  }
  if (why.parentElement !== home) home.append(why);
}

async function select(item) {
  const { taste } = view;
  view.selected = item;
  placeWhy();
  const address = new URLSearchParams(taste.user === null ? {} : { user: taste.user });
  if (taste.isStored && item !== null) address.set("item", item);
  history.replaceState(null, "", address.size ? `#${address}` : location.pathname);
  if (item === null) {
    askWhy.cancel();
    return clearWhy(why);
  }
  why.setAttribute("aria-busy", true);
  const answer = await (taste.isStored
    ? askWhy(`explain/${encodeURIComponent(taste.user)}/${encodeURIComponent(item)}`)
    : askWhy("explain", { ...taste.lists(), item }));
  showWhy(why, answer, taste.entries().length > 0);
}

function refresh() {
  showHistory();
  return showList();
}

const choose = guarded(async (item) => {
  view.isPinned = true;
  await select(narrow.matches && item === view.selected ? null : item);
  if (narrow.matches) why.closest("li")?.scrollIntoView({ block: "start" });
});

const give = guarded((entry, feedback) => {
  view.taste.set(entry, feedback);
  if ($("found").contains(document.activeElement)) $("search").focus();
  clearSearch();
  return refresh();
});

async function storedHistory(user) {
  const entries = [];
  for (;;) {
    const { history: page, total } = await askUser(`users/${encodeURIComponent(user)}?offset=${entries.length}`);
    entries.push(...page);
    if (!page.length || entries.length >= total) return entries;
  }
}

async function openUser(user, selected = null) {
  askUser.cancel();
  const stored = user === null ? [] : await storedHistory(user);
  Object.assign(view, { taste: new Taste(user, stored), k: PAGE, selected, isPinned: true, wholeHistory: false });
  $("user").value = user ?? "";
  await refresh();
}

function clearSearch() {
  askSearch.cancel();
  $("search").value = $("found-note").textContent = "";
  $("found").replaceChildren();
}

const search = guarded(async () => {
  const text = $("search").value.trim();
  if (!text) return clearSearch();
  const { items } = await askSearch(`items?${new URLSearchParams({ q: text })}`);
  $("found").replaceChildren(...items.map((entry) => foundRow(entry, give)));
  $("found-note").textContent = items.length ? "" : "No title matches.";
});

/** A few ids to try. They need the admin key, and the page works without them. */
async function offerUsers() {
  const { users } = await json("users?limit=4").catch(() => ({ users: [] }));
  const example = ({ user }) =>
    html("button", { type: "button", class: "chip", onclick: guarded(() => openUser(user)) }, user);
  $("examples").replaceChildren("Try", ...users.map(example));
  $("examples").hidden = !users.length;
}

function followAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  return openUser(address.get("user"), address.get("item"));
}

const start = guarded(async () => {
  const [model] = await Promise.all([json("model"), offerUsers(), followAddress()]);
  $("key-form").hidden = true;
  $("model").textContent = `model ${model.version}`;
});

function onSubmit(id, action) {
  $(id).addEventListener("submit", (event) => {
    event.preventDefault();
    guarded(action)();
  });
}

const onClick = (id, action) => $(id).addEventListener("click", guarded(action));

let typing;
$("search").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(search, TYPING_PAUSE_MS);
});
$("search").addEventListener("keydown", (event) => {
  if (event.key !== "ArrowDown") return;
  event.preventDefault();
  $("found").querySelector("button")?.focus();
});
onSubmit("search-form", async () => {
  clearTimeout(typing);
  await search();
  $("found").querySelector("button")?.focus();
});
onSubmit("user-form", () => openUser($("user").value || null));
onSubmit("key-form", () => {
  useKey($("key").value.trim());
  $("key").value = "";
  return start();
});
onClick("reset", () => {
  $("history-title").focus();
  return openUser(null);
});
onClick("more", () => {
  view.k += PAGE;
  return showList();
});
onClick("all-history", () => {
  view.wholeHistory = true;
  showHistory();
  $("history-title").focus();
});
onClick("skip", (event) => {
  event.preventDefault();
  $("items").focus();
});
onClick("save", async () => {
  await request("feedback", { body: view.taste.events() });
  $("history-title").focus();
  await openUser(view.taste.user, view.selected);
});
// A link cannot carry the key, so with one the report is fetched and saved as a file.
onClick("report", async (event) => {
  if (!hasKey()) return;
  event.preventDefault();
  const href = URL.createObjectURL(await (await request("report")).blob());
  html("a", { href, download: "whyrec-report.html" }).click();
  URL.revokeObjectURL(href);
});
for (const id of ["items", "history", "found"]) walkWithArrows($(id));
narrow.addEventListener("change", placeWhy);
stacked.addEventListener("change", showHistory);
addEventListener("hashchange", guarded(followAddress));

clearWhy(why);
start();
