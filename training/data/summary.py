"""What was read, skipped and guessed: `whyrec check` and `whyrec train` print it."""

from pydantic import BaseModel, Field

from whyrec.terminal import printable


class Skipped(BaseModel):
    reason: str
    n_rows: int
    first_lines: list[int]

    def text(self) -> str:
        more = ", ..." if self.n_rows > len(self.first_lines) else ""
        lines = f"line{'s' * (self.n_rows > 1)} {', '.join(map(str, self.first_lines))}{more}"
        return f"skipped {self.n_rows:,}: {self.reason} ({lines})"


class FileSummary(BaseModel):
    path: str
    table: str = Field(
        default="", description="interactions, train, valid, test, items, facts, links or names."
    )
    columns: dict[str, str] = Field(default={}, description="The column chosen for each role.")
    fact_columns: list[str] = Field(default=[], description="The columns that became facts.")
    n_rows: int = Field(default=0, description="Rows below the header, skipped ones included.")
    event_names: dict[str, str] = Field(default={}, description="Known names and their meanings.")
    skipped: list[Skipped] = []
    notes: list[str] = []
    warnings: list[str] = []

    def lines(self) -> list[str]:
        n_used = self.n_rows - sum(skipped.n_rows for skipped in self.skipped)
        lines = [f"{self.table}: {self.path}", f"  {self.n_rows:,} rows read, {n_used:,} used"]
        if self.columns:
            chosen = (f"{role} = {name}" for role, name in self.columns.items())
            lines.append(f"  columns: {', '.join(chosen)}")
        if self.fact_columns:
            lines.append(f"  columns that became facts: {', '.join(self.fact_columns)}")
        details = [*(skipped.text() for skipped in self.skipped), *self.notes]
        return lines + [f"  {line}" for line in details]


class Summary(BaseModel):
    files: list[FileSummary] = []
    counts: dict[str, int] = Field(default={}, description="Of everything but a `test` file.")
    like_threshold: float | None = None
    relations: dict[str, int] = Field(default={}, description="How many facts each relation has.")
    public_relations: list[str] = Field(default=[], description="Those that customers may see.")
    private_relations: list[str] = Field(default=[], description="For filters and rules alone.")
    non_products: list[str] = Field(default=[], description="Items that look like charges or fees.")
    long_unsold: list[str] = Field(default=[], description="Items with no like for a long time.")
    hubs: dict[str, int] = Field(
        default={}, description="Entities that many items share, and how many."
    )
    unread: list[str] = Field(default=[], description="What the folder holds that was not read.")
    notes: list[str] = []
    warnings: list[str] = []

    def text(self) -> str:
        lines = [line for file in self.files for line in file.lines()]
        lines += ["", *self._totals(), *self._visibility(), *self.notes]
        if self.unread:
            more = f" and {len(self.unread) - 30:,} more" if len(self.unread) > 30 else ""
            lines.append(f"Not read: {', '.join(self.unread[:30])}{more}.")
        lines += [f"Warning: {file.path}: {text}" for file in self.files for text in file.warnings]
        lines += [f"Warning: {warning}" for warning in self.warnings]
        return "\n".join(map(printable, lines))

    def _visibility(self) -> list[str]:
        shown, private = (", ".join(one) for one in (self.public_relations, self.private_relations))
        return [
            *[f"Customers may see these relations (--private hides one): {shown}"] * bool(shown),
            *[f"Private, for filters and rules only: {private}"] * bool(private),
        ]

    def _totals(self) -> list[str]:
        n = self.counts
        lines = [
            f"{n['users']:,} users, {n['items']:,} items ({n['titled_items']:,} with a title, "
            f"{n['hidden_items']:,} hidden)",
            f"{n['interactions']:,} interactions: {n['likes']:,} liked, {n['tried']:,} tried, "
            f"{n['dislikes']:,} disliked; {n['merged']:,} repeated rows were merged into them",
        ]
        n_public = n["facts"] - n["private_facts"]
        if not n_public:
            what = "public facts" if n["facts"] else "facts"
            return [*lines, f"No {what}: reasons will come from what people liked together."]
        lines += [
            f"{n_public:,} facts on {n['entities']:,} entities cover {n['items_with_facts']:,} "
            f"items ({n['items_with_facts'] / n['items']:.1%} of the catalogue)"
            + f", and {n['private_facts']:,} more are private"
            * bool(n["private_facts"]),
            f"Relations: {_counted(self.relations)}",
        ]
        if self.hubs:
            lines.append(f"Hubs, which say little about an item: {_counted(self.hubs)}")
        return lines


def _counted(counts: dict[str, int], limit: int = 12) -> str:
    shown = [f"{name} ({count:,})" for name, count in list(counts.items())[:limit]]
    return ", ".join(shown) + (f" and {len(counts) - limit:,} more" if len(counts) > limit else "")
