// A stored history, and the changes that were made to it on this page.

export class Taste {
  constructor(user = null, stored = []) {
    this.user = user;
    this.stored = new Map(stored.map((entry) => [entry.item, entry]));
    this.changes = new Map();
  }

  /** Whether the service holds exactly this history, so that it can be asked for by user. */
  get isStored() {
    return this.user !== null && this.changes.size === 0;
  }

  /** `feedback` is like, tried or dislike, or undo to take the item out. */
  set({ item, title }, feedback) {
    this.changes.delete(item);
    const stored = this.stored.get(item)?.feedback ?? "undo";
    if (feedback !== stored) this.changes.set(item, { item, title, feedback });
  }

  /** The latest change first. */
  entries() {
    const changed = [...this.changes.values()].reverse().filter((entry) => entry.feedback !== "undo");
    return [...changed, ...[...this.stored.values()].filter((entry) => !this.changes.has(entry.item))];
  }

  /** The history as the anonymous routes take it. */
  lists() {
    const lists = { like: [], tried: [], dislike: [] };
    for (const { item, feedback } of this.entries()) lists[feedback].push(item);
    return lists;
  }

  events() {
    return [...this.changes.values()].map(({ item, feedback }) => ({ user: this.user, item, type: feedback }));
  }
}
