"""The busiest routes, answered without FastAPI's routing, which costs more than a cached list.

They validate with the routes' own schemas and call what the routes call. Anything unusual or
invalid is left to the route, which words the error.
"""

from collections.abc import Awaitable
from functools import lru_cache
from urllib.parse import parse_qsl

from pydantic import TypeAdapter, ValidationError

from whyrec.app.reads import Reads
from whyrec.app.schemas import ExplainQuery, ListQuery, PathId, VisitExplanation, VisitList

MAX_SHORT_BYTES = 2**14
REPEATABLE = ("exclude", "filter")
_path_id = TypeAdapter[str](PathId).validator.validate_python


def shortcut(
    reads: Reads, method: str, path: str, query: bytes, body: bytes | None
) -> tuple[str, Awaitable[bytes]] | None:
    """The route's pattern and its answer to come, or None."""
    try:
        match method, path.split("/"):
            case "GET", ["", "recommend", user] if len(query) < 512:
                return "/recommend/{user}", reads.recommend(_path_id(user), _list_query(query))
            case "GET", ["", "explain", user, item] if not query:
                answer = reads.explain(_path_id(user), _path_id(item), ExplainQuery())
                return "/explain/{user}/{item}", answer
            case "POST", ["", "recommend"] if body:
                return path, reads.recommend_visitor(VisitList.model_validate_json(body))
            case "POST", ["", "explain"] if body:
                return path, reads.explain_visitor(VisitExplanation.model_validate_json(body))
    except ValidationError:
        pass
    return None


def has_short_json(headers: dict[bytes, bytes]) -> bool:
    is_json = headers.get(b"content-type", b"").partition(b";")[0] == b"application/json"
    return is_json and 0 < int(headers.get(b"content-length", 0)) <= MAX_SHORT_BYTES


@lru_cache(maxsize=1024)
def _list_query(query: bytes) -> ListQuery:
    pairs = parse_qsl(query.decode("latin-1"), keep_blank_values=True)
    lists = {name: [value for key, value in pairs if key == name] for name in REPEATABLE}
    return ListQuery.model_validate(dict(pairs) | lists)
