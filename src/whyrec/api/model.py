"""A trained model, used in this process with no service."""

import shutil
import weakref
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, Unpack

from whyrec import remote
from whyrec.api.frames import as_list
from whyrec.api.reader import Reader, RecommendArguments, with_lists
from whyrec.errors import SettingsError, needing_train_extra
from whyrec.explain import load_templates
from whyrec.lists.export import check_destination, write_rows
from whyrec.live.reader import LiveReader
from whyrec.queries import answers
from whyrec.queries.endpoints import TRENDING, Read
from whyrec.queries.fields import Strict
from whyrec.queries.requests import Ids, ListQuery
from whyrec.queries.rows import Recipients, Rows, Tally
from whyrec.queries.snapshot import Snapshot
from whyrec.queries.table import Table
from whyrec.storage import versions
from whyrec.storage.bundle import REPORT, Bundle


def load(artifacts: str | Path = "artifacts", *, templates: str | Path | None = None) -> "Model":
    """Open the current model of an artifacts folder or an s3:// URL. This needs no torch.

    `templates` is a TOML file of your own wording for reasons. Raises `BundleError` if there is no
    usable model.
    """
    return Model(remote.for_reading(artifacts), templates=templates)


class Model(Reader):
    """One model version, as `train` and `load` return it.

    Each call sees the feedback, item edits and deletions that a service on the same folder has
    taken so far. The version stays the same: call `load` again to get a newer one.
    """

    def __init__(
        self,
        folder: AbstractContextManager[Path],
        *,
        version: str | None = None,
        templates: str | Path | None = None,
        use_redis: bool = True,
    ) -> None:
        """`folder` gives the artifacts folder, and is held open for as long as the model is."""
        wording = load_templates(None if templates is None else Path(templates))
        with ExitStack() as stack:
            self._folder = stack.enter_context(folder).absolute()
            self.version = version or versions.current_version(self._folder)
            bundle = Bundle(versions.version_folder(self._folder, self.version))
            self._live = stack.enter_context(LiveReader(self._folder, use_redis=use_redis))
            self._snapshot = Snapshot.of(bundle, self._live.refresh(), wording)
            self._close = weakref.finalize(self, stack.pop_all().close)

    @property
    def report(self) -> Path:
        """The HTML report that training wrote."""
        return self._snapshot.bundle.folder / REPORT

    def export(
        self,
        out: str | Path,
        k: int = 20,
        *,
        placement: str = "recommend",
        users: Any = None,
        sent: Any = None,
        titles: bool = False,
        **options: Unpack[RecommendArguments],
    ) -> Tally:
        """Write every known user's top `k` items to a .csv, .jsonl or .parquet file or URL.

        `placement` is `recommend`, `again`, `trending` or `together`; the last has a list for each
        item, which is in the column `given`. The other columns are those of `recommend_many`, and
        `title` with `titles=True`. Returns how many rows and lists were written.

        `users` limits the export to some users: a list of ids, or a file or frame with a `user`
        column and optionally a `filter` column. `sent` is a file or frame of `user` and `item`,
        such as an earlier export, whose items are left out. Tables need the `train` extra.
        """
        query = ListQuery.of(with_lists({"k": k, **options}))
        check_destination(Path(out))
        snapshot, recipients = self._current(placement == "trending"), _recipients(users, sent)
        rows = Rows(snapshot, self._live, placement, query, recipients, titles=titles)
        with remote.delivered(out) as file:
            rows.tally.n_altered = write_rows(file, rows.columns, rows.batches())
        return rows.tally

    def save(self, artifacts: str | Path) -> None:
        """Copy this model into a new artifacts folder, for `whyrec serve` or `load`."""
        target = Path(artifacts).expanduser()
        if (target / versions.POINTER).exists():
            raise SettingsError(
                f"{target} already holds a model. To replace it, train with out={str(target)!r}."
            )
        with versions.staged(target, self.version) as copy:
            shutil.copytree(self._snapshot.bundle.folder, copy, dirs_exist_ok=True)
        versions.switch_to(target, self.version)

    def close(self) -> None:
        self._close()

    def __repr__(self) -> str:
        counts = self._snapshot.bundle.manifest.counts
        return f"<Model {self.version}: {counts['users']:,} users, {counts['items']:,} items>"

    def _current(self, needs_trends: bool = False) -> Snapshot:
        state, trends = self._live.refresh(), self._snapshot.trends
        if needs_trends or trends.is_followed:
            self._live.follow(trends)
        if self._snapshot.lacks(state):
            self._snapshot = self._snapshot.updated(state)
        return self._snapshot

    def _answer(self, read: Read[Any], request: Strict, ids: dict[str, str]) -> answers.Json:
        snapshot = self._current(read is TRENDING)
        if (user := ids.pop("user", getattr(request, "user", None))) is None:
            subject = answers.anonymous(snapshot, request)
        else:
            subject = answers.Subject(snapshot, user, *self._live.history(snapshot.catalogue, user))
        if read.has_private:  # Whoever can open the folder can read all of it.
            return read.answer(subject, request, **ids, is_admin=True)
        return read.answer(subject, request, **ids)

    def _lists(self, users: list[str], query: ListQuery) -> Table:
        rows = Rows(self._current(), self._live, "recommend", query, Recipients(users))
        columns: dict[str, list[Any]] = {name: [] for name in rows.columns}
        for batch in rows.batches():
            for column, cells in zip(columns.values(), batch, strict=True):
                column += cells
        return Table(columns)


def _recipients(users: Any, sent: Any) -> Recipients:
    is_table = isinstance(users, str | Path) or hasattr(users, "columns")
    filters, already = {}, {}
    if is_table or sent is not None:
        with needing_train_extra():
            from whyrec.training.data import mailing
        filters = mailing.read_recipients(users) if is_table else {}
        already = {} if sent is None else mailing.read_sent(sent)
    ids = list(filters) if is_table else [Ids.of({"user": user}).user for user in as_list(users)]
    return Recipients(None if users is None else ids, filters, already)
