"""The route table: every endpoint of the API, with what it accepts and what answers it.

`routes.py` builds FastAPI's routes from it, and `fast_path.py` answers the usual requests from it.
"""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import BeforeValidator

from whyrec.app import scenarios, schemas, writes
from whyrec.app.pacing import short_turns
from whyrec.app.reads import Handler, Reads
from whyrec.app.replica import Replica
from whyrec.queries import results
from whyrec.queries.answers import Json
from whyrec.queries.endpoints import READS
from whyrec.queries.fields import Name
from whyrec.queries.requests import NoOptions
from whyrec.scenario import Scenario


def _decoded(segment: str) -> str:
    """The middleware leaves the path encoded, so that an id's %2F is not taken for a separator."""
    return unquote(segment, errors="strict")


PathId = Annotated[Name, BeforeValidator(_decoded)]


@dataclass(frozen=True, eq=False)
class Route:
    """`request` is the type of the body where `has_body`, and of the query string otherwise."""

    name: str
    method: str
    path: str
    request: Any
    result: type[results.Result]
    handler: Handler
    description: str
    is_admin: bool = False
    has_private: bool = False
    """The handler also takes `is_admin`, and tells an admin more."""

    @property
    def has_body(self) -> bool:
        return self.method in ("POST", "PUT", "PATCH")

    @property
    def id_names(self) -> list[str]:
        """The names of the ids in the path, which always follow its fixed first segment."""
        return [segment[1:-1] for segment in self.path.split("/") if segment.startswith("{")]


def route_table(replica: Replica, reads: Reads) -> list[Route]:
    """The routes of one worker: every read of `whyrec.queries.endpoints`, then the writes."""
    read_routes = [
        Route(
            read.name,
            read.method,
            read.path,
            read.request,
            read.result,
            reads.handler(read),
            read.description,
            read.is_admin,
            read.has_private,
        )
        for read in READS
    ]
    return read_routes + _write_routes(replica)


def _write_routes(replica: Replica) -> list[Route]:
    async def send_feedback(events: list[schemas.Feedback]) -> Json:
        return await writes.record_feedback(replica, events)

    async def edit_item(edit: schemas.Edit, item: str) -> Json:
        return await writes.edit_items(replica, [(item, edit.as_edit())])

    async def edit_items(edits: list[schemas.NamedEdit]) -> Json:
        return await writes.edit_items(replica, [(edit.item, edit.as_edit()) for edit in edits])

    async def patch_item(patch: schemas.Patch, item: str) -> Json:
        return await writes.patch_items(replica, [(item, patch.as_edit())], must_exist=True)

    async def patch_items(body: object) -> Json:
        with short_turns():
            patches = await asyncio.to_thread(schemas.patches_in, body)
            return await writes.patch_items(replica, patches)

    async def withdraw_edits(_: NoOptions, item: str) -> Json:
        return await writes.edit_items(replica, [(item, None)])

    async def delete_user(_: NoOptions, user: str) -> Json:
        return await writes.delete_user(replica, user)

    async def put_scenario(scenario: Scenario, name: str) -> Json:
        return await scenarios.put_scenario(replica, name, scenario)

    async def delete_scenario(_: NoOptions, name: str) -> Json:
        return await scenarios.put_scenario(replica, name, None)

    return [
        Route(
            "put_scenario",
            "PUT",
            "/scenarios/{name}",
            Scenario,
            results.NamedScenario,
            put_scenario,
            "Create or replace a named set of rules. Every replica's next list follows it.",
            is_admin=True,
        ),
        Route(
            "delete_scenario",
            "DELETE",
            "/scenarios/{name}",
            NoOptions,
            results.NamedScenario,
            delete_scenario,
            "Delete a scenario, and return the rules that it had.",
            is_admin=True,
        ),
        Route(
            "send_feedback",
            "POST",
            "/feedback",
            schemas.FeedbackBatch,
            results.FeedbackReceipt,
            send_feedback,
            "Keep one event or a list of them. The next request reflects them.",
        ),
        Route(
            "edit_item",
            "PUT",
            "/items/{item}",
            schemas.Edit,
            results.EditReceipt,
            edit_item,
            "Add an item, or change its title or visibility, or replace all of its facts.",
            is_admin=True,
        ),
        Route(
            "edit_items",
            "PUT",
            "/items",
            schemas.EditBatch,
            results.EditReceipt,
            edit_items,
            "Add or change several items at once.",
            is_admin=True,
        ),
        Route(
            "patch_item",
            "PATCH",
            "/items/{item}",
            schemas.Patch,
            results.PatchReceipt,
            patch_item,
            "Change the named relations only. Each holds until an items file changes its value.",
            is_admin=True,
        ),
        Route(
            "patch_items",
            "PATCH",
            "/items",
            schemas.PatchBatch,
            results.PatchReceipt,
            patch_items,
            "Patch several items at once, as a stock feed does. Unknown items are skipped.",
            is_admin=True,
        ),
        Route(
            "withdraw_edits",
            "DELETE",
            "/items/{item}/edits",
            NoOptions,
            results.EditReceipt,
            withdraw_edits,
            "Withdraw an item's edits. What a model has learned from them lasts until the next.",
            is_admin=True,
        ),
        Route(
            "delete_user",
            "DELETE",
            "/users/{user}",
            NoOptions,
            results.DeletionReceipt,
            delete_user,
            "Forget everything that a user has done so far, in every model and later training.",
            is_admin=True,
        ),
    ]
