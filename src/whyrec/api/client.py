"""A client of a running service, with the reads of a `Model` and the writes."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx
from pydantic_core import PydanticSerializationError, to_json

from whyrec import errors
from whyrec.api.frames import as_list
from whyrec.api.reader import Id, Reader
from whyrec.queries import endpoints, results
from whyrec.queries.answers import Json
from whyrec.queries.fields import Strict
from whyrec.queries.requests import Ids, ListQuery
from whyrec.queries.table import Table

ERRORS: dict[int, type[errors.WhyrecError]] = {
    400: errors.RequestError,
    401: errors.AccessError,
    403: errors.AccessError,
    404: errors.UnknownItemError,
    413: errors.RequestError,
    422: errors.RequestError,
}
PARALLEL_REQUESTS = 8


class Client(Reader):
    """Calls the service at `url`, which may have a path prefix. It is safe to share among threads.

    `key` is the API key or the admin key, if the service has one. A service that cannot be reached
    or cannot answer raises `ServiceError`, and a refused key `AccessError`.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        key: str | None = None,
        *,
        timeout_seconds: float = 10,
    ) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise errors.SettingsError("The service's URL must start with http:// or https://.")
        headers = {b"X-API-Key": key.strip().encode()} if key else {}
        self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout_seconds)
        self._url = self._http.base_url.copy_with(userinfo=b"")

    def feedback(self, events: Any) -> results.FeedbackReceipt:
        """Send up to 1,000 events: a dictionary, a list of them, or a frame.

        Each has `user`, `item` and `type`, and may have the other fields of `POST /feedback`. When
        this returns they are stored, and the next list reflects them. If one is invalid, none is.
        """
        answer = self._send("POST", "/feedback", body=as_list(events))
        return results.FeedbackReceipt.model_validate(answer)

    def put_item(
        self,
        item: Id,
        *,
        title: str | None = None,
        facts: Iterable[Mapping[str, Any]] | None = None,
        hidden: bool | None = None,
    ) -> results.EditReceipt:
        """Add an item, or change its title, facts or visibility. It needs the admin key.

        Each fact has a `relation` and a `tail`, and together they replace all of the item's facts:
        `patch_item` changes single relations. An argument that is left out keeps its value.
        """
        listed = None if facts is None else as_list(facts)
        return self.put_items({"item": item, "title": title, "facts": listed, "hidden": hidden})

    def put_items(self, edits: Any) -> results.EditReceipt:
        """`put_item` for up to 1,000 items: a list of dictionaries of its arguments, or a frame."""
        return results.EditReceipt.model_validate(self._send("PUT", "/items", body=as_list(edits)))

    def patch_item(
        self,
        item: Id,
        facts: Mapping[str, Any] | None = None,
        *,
        title: str | None = None,
        hidden: bool | None = None,
    ) -> results.PatchReceipt:
        """Change only the named relations of an item, as in `{"in_stock": "no"}`.

        A list gives several values, and None gives none. It needs the admin key, and raises
        `UnknownItemError` if the item is not in the catalogue.
        """
        body = {"facts": dict(facts or {}), "title": title, "hidden": hidden}
        answer = self._send("PATCH", _path("/items/{item}", {"item": item}), body=body)
        return results.PatchReceipt.model_validate(answer)

    def patch_items(self, patches: Any) -> results.PatchReceipt:
        """`patch_item` for up to 1,000 items, as a list of dictionaries of its arguments.

        Items that are not in the catalogue are skipped, and listed in the receipt's `unknown`.
        """
        answer = self._send("PATCH", "/items", body=as_list(patches))
        return results.PatchReceipt.model_validate(answer)

    def withdraw_edits(self, item: Id) -> results.EditReceipt:
        """Withdraw an item's edits, so that the items file counts again. It needs the admin key."""
        answer = self._send("DELETE", _path("/items/{item}/edits", {"item": item}))
        return results.EditReceipt.model_validate(answer)

    def delete_user(self, user: Id) -> results.DeletionReceipt:
        """Forget everything that a user has done so far. It needs the admin key."""
        answer = self._send("DELETE", _path("/users/{user}", {"user": user}))
        return results.DeletionReceipt.model_validate(answer)

    def put_scenario(self, name: str, **rules: Any) -> results.NamedScenario:
        """Create or replace a scenario. It needs the admin key.

        The rules are `filter`, `boost`, `cap`, `pin` and `diversity`, as docs/rules.md has them.
        """
        answer = self._send("PUT", _path("/scenarios/{name}", {"name": name}), body=rules)
        return results.NamedScenario.model_validate(answer)

    def delete_scenario(self, name: str) -> results.NamedScenario:
        """Delete a scenario, and return the rules that it had. It needs the admin key."""
        answer = self._send("DELETE", _path("/scenarios/{name}", {"name": name}))
        return results.NamedScenario.model_validate(answer)

    def health(self) -> results.Health:
        """Whether the service has its live store. Raises `ServiceError` if it is not ready."""
        return results.Health.model_validate(self._send("GET", "/health/ready"))

    def close(self) -> None:
        self._http.close()

    def __repr__(self) -> str:
        return f"<Client of {self._url}>"

    def _answer(self, read: endpoints.Read[Any], request: Strict, ids: dict[str, str]) -> Json:
        fields = request.model_dump(mode="json", exclude_defaults=True)
        if read.method == "GET":
            return self._send("GET", _path(read.path, ids), query=fields)
        return self._send(read.method, _path(read.path, ids), body=fields)

    def _lists(self, users: list[str], query: ListQuery) -> Table:
        def rows_of(user: str) -> list[Json]:
            items = self._answer(endpoints.RECOMMEND, query, {"user": user})["items"]
            ranked = enumerate(items, query.offset + 1)
            return [{"user": user, "rank": rank, **entry} for rank, entry in ranked]

        with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
            rows = [row for own in threads.map(rows_of, users) for row in own]
        names = ["user", "rank", "item", "score", *["reason"] * query.explain]
        return Table({name: [row[name] for row in rows] for name in names})

    def _send(self, method: str, path: str, query: Json | None = None, body: Any = None) -> Json:
        headers = {} if body is None else {"Content-Type": "application/json"}
        try:
            content = None if body is None else to_json(body, fallback=_plain)
        except PydanticSerializationError as error:
            raise errors.RequestError(f"The request cannot be sent as JSON. {error}") from None
        try:
            reply = self._http.request(method, path, params=query, content=content, headers=headers)
        except httpx.InvalidURL as error:
            raise errors.RequestError(f"The request cannot be sent: {error}.") from None
        except httpx.HTTPError as error:
            raise errors.ServiceError(f"{self._url} did not answer: {error}") from error
        with suppress(ValueError, KeyError, TypeError):
            answer: Json = reply.json()
            if reply.is_success:
                return answer
            if answer["detail"] != reply.reason_phrase:  # A bare "Not Found" is a wrong address.
                kind = ERRORS.get(reply.status_code, errors.ServiceError)
                if kind is errors.UnknownItemError and path.startswith("/scenarios"):
                    kind = errors.UnknownScenarioError
                raise kind(answer["detail"])
        raise errors.ServiceError(
            f"{self._url} answered {reply.status_code} {reply.reason_phrase}, and not as whyrec "
            "does. Check the URL."
        )


def _path(pattern: str, ids: Mapping[str, Id]) -> str:
    """Dots are encoded too, since an id such as `..` would otherwise change the path."""
    spelled = Ids.of(ids).model_dump(exclude_unset=True)
    return pattern.format_map(
        {name: quote(id_, safe="").replace(".", "%2E") for name, id_ in spelled.items()}
    )


def _plain(value: Any) -> Any:
    """A NumPy number or array as Python's own."""
    return value.tolist()
