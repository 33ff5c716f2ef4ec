"""Who may call what: keys, and the checks that protect a service which has none."""

import re
from hmac import compare_digest

from fastapi import HTTPException, Request
from starlette.types import Scope

from whyrec.app.settings import Settings

PROBES = ("/health/live", "/health/ready")
PAGES = ("/", "/docs", "/openapi.json")
LOOPBACK_HOSTS = (r"localhost", r"127(\.\d+){3}", r"\[::1\]")
PROXY_HEADERS = frozenset(
    b"forwarded via x-forwarded-for x-forwarded-host x-forwarded-proto x-real-ip".split()
)
ADMIN_REFUSAL = "whyrec.admin_refusal"
"""In a request's scope: the status that an admin route gives it, or None if it may use them."""


class Access:
    """The access rules of one service. `is_local` says that it listens on loopback only."""

    def __init__(self, settings: Settings, *, is_local: bool) -> None:
        self._api_key, self._admin_key = (
            key.get_secret_value().strip().encode() if key else None
            for key in (settings.api_key, settings.admin_key)
        )
        self._has_no_admin = is_local and not (self._api_key or self._admin_key)
        named = [re.escape(host) for host in settings.allowed_hosts.replace(",", " ").split()]
        self._allows_proxies = settings.open or bool(named) or not is_local
        self._loopback, self._named = _host_pattern(*LOOPBACK_HOSTS), _host_pattern(*named)
        self._hosts = _host_pattern(*LOOPBACK_HOSTS, *named if is_local or named else [".*"])

    def admit(self, scope: Scope, path: str, headers: dict[bytes, bytes]) -> None:
        """Raise an HTTPException, or note in the scope whether the caller may use admin routes.

        `path` is the request's path without the service's prefix.
        """
        if path in PROBES:
            return
        keys = _keys_in(headers)
        if _is_among(self._admin_key, keys):
            scope[ADMIN_REFUSAL] = None
            return
        scope[ADMIN_REFUSAL] = 403 if keys else 401
        is_page = path in PAGES or path.startswith("/static/")
        if self._api_key is None:
            if self._admit_without_key(headers, is_page) and self._has_no_admin:
                scope[ADMIN_REFUSAL] = None
        elif not (is_page or _is_among(self._api_key, keys)):
            raise HTTPException(
                401, "Send a valid key in the X-API-Key header, or as Authorization: Bearer."
            )

    def _admit_without_key(self, headers: dict[bytes, bytes], is_page: bool) -> bool:
        """Refuse other sites and unexpected proxies. True if the caller is on this machine."""
        # A page whose own name is made to point here is same-origin, but still sends that name.
        host = headers.get(b"host", b"localhost")
        if not self._hosts.fullmatch(host):
            raise HTTPException(
                403,
                "This service has no API key, so it answers only to its own host names. "
                "Set WHYREC_API_KEY, or add this name to WHYREC_ALLOWED_HOSTS.",
            )
        origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site")
        origin_host = host if origin is None else origin.partition(b"://")[2]
        is_named_origin = origin is not None and self._named.fullmatch(origin_host)
        is_other_site = origin_host != host or (
            site in (b"cross-site", b"same-site") and not is_page
        )
        if is_other_site and not is_named_origin:
            raise HTTPException(403, "A web page on another origin may not call this service.")
        is_proxied = not PROXY_HEADERS.isdisjoint(headers)
        if is_proxied and not self._allows_proxies:
            raise HTTPException(
                403,
                "This request came through a proxy, and this service has no API key. Set "
                "WHYREC_API_KEY, or put the proxy's public name in WHYREC_ALLOWED_HOSTS.",
            )
        return not (is_proxied or is_other_site) and bool(self._loopback.fullmatch(host))


def is_admin(scope: Scope) -> bool:
    """Whether an admitted request may use the admin routes."""
    return scope[ADMIN_REFUSAL] is None


async def require_admin(request: Request) -> None:
    """The dependency of admin routes: raises an HTTPException for any other caller."""
    if status := request.scope[ADMIN_REFUSAL]:
        raise HTTPException(
            status,
            "This route needs the admin key, in X-API-Key or as Authorization: Bearer. The "
            "service takes it from WHYREC_ADMIN_KEY.",
        )


def _host_pattern(*hosts: str) -> re.Pattern[bytes]:
    """Matches any of the hosts, with or without a port. With no host it matches nothing."""
    return re.compile(rf"({'|'.join(hosts) or '(?!)'})(:\d+)?".encode(), re.IGNORECASE)


def _keys_in(headers: dict[bytes, bytes]) -> list[bytes]:
    """Both headers count, since a gateway may use Authorization for a token of its own."""
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    keys = headers.get(b"x-api-key"), token.strip() if scheme.lower() == b"bearer" else None
    return [key for key in keys if key]


def _is_among(key: bytes | None, given: list[bytes]) -> bool:
    return key is not None and any(compare_digest(each, key) for each in given)
