"""Who may call what: keys, and the checks that keep web pages away from an open service."""

import re
from hmac import compare_digest

from fastapi import HTTPException, Request
from starlette.types import Scope

from whyrec.app.settings import Settings

PROBES = ("/health/live", "/health/ready")
PAGES = ("/", "/docs", "/openapi.json")
LOOPBACK_HOSTS = (r"localhost", r"127(\.\d+){3}", r"\[::1\]")
ADMIN = "whyrec.is_admin"


class Access:
    def __init__(self, settings: Settings, *, is_local: bool) -> None:
        self._api_key, self._admin_key = (
            key.get_secret_value().strip().encode() if key else None
            for key in (settings.api_key, settings.admin_key)
        )
        self._is_all_open = is_local and not (self._api_key or self._admin_key)
        named = [re.escape(host) for host in settings.allowed_hosts.replace(",", " ").split()]
        hosts = "|".join([*LOOPBACK_HOSTS, *named]) if is_local or named else ".*"
        self._hosts = re.compile(rf"({hosts})(:\d+)?".encode(), re.IGNORECASE)

    def admit(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        """Raise an HTTPException, or note in the scope whether the caller may use admin routes."""
        path, key = scope["path"], headers.get(b"x-api-key")
        if path in PROBES:
            return
        is_page = path in PAGES or path.startswith("/static/")
        is_admin = _matches(key, self._admin_key)
        scope[ADMIN] = is_admin or self._is_all_open
        if is_admin:
            return
        if self._api_key is None:
            self._refuse_other_sites(headers, is_page)
        elif not (is_page or _matches(key, self._api_key)):
            raise HTTPException(401, "Send a valid key in the X-API-Key header.")

    def _refuse_other_sites(self, headers: dict[bytes, bytes], is_page: bool) -> None:
        # A page whose own name is made to point here is same-origin, but still sends that name.
        host = headers.get(b"host", b"localhost")
        if not self._hosts.fullmatch(host):
            raise HTTPException(
                403,
                "This service has no API key, so it answers only to its own host names. "
                "Set WHYREC_API_KEY, or add this name to WHYREC_ALLOWED_HOSTS.",
            )
        origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site")
        if (origin is not None and origin.partition(b"://")[2] != host) or (
            site in (b"cross-site", b"same-site") and not is_page
        ):
            raise HTTPException(403, "A web page on another origin may not call this service.")


async def require_admin(request: Request) -> None:
    if not request.scope[ADMIN]:
        raise HTTPException(
            403 if request.headers.get("x-api-key") else 401,
            "This route needs the admin key in X-API-Key. The service takes it from "
            "WHYREC_ADMIN_KEY.",
        )


def _matches(given: bytes | None, key: bytes | None) -> bool:
    return bool(given and key and compare_digest(given, key))
