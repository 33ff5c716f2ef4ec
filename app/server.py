"""Runs the service: checks that it is safe to start, opens the socket and starts the workers."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from whyrec import remote
from whyrec.app.logs import configure_logs, log
from whyrec.app.protocol import LimitedProtocol
from whyrec.app.settings import Settings
from whyrec.errors import SettingsError

KEEP_ALIVE_SECONDS = 75  # Above the 60 s for which most proxies keep an idle connection.
SHUTDOWN_SECONDS = 15
UNREAD_SECONDS = 60
"""A client that leaves its answers unread for this long is disconnected."""


def serve(
    location: str | Path,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    on_ready: Callable[[str], None] | None = None,
    **flags: Any,
) -> None:
    """Serve until stopped. `flags` override Settings. `on_ready` gets the URL; one worker only."""
    # Read when NumPy and FAISS are imported. Requests and workers supply the parallelism.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    settings = Settings.load(**flags)
    family, address = _resolve(host)
    is_local = ip_address(address).is_loopback
    if not (is_local or settings.api_key or settings.open):
        raise SettingsError(
            f"On {host}, other machines could read every user's history. Set WHYREC_API_KEY, "
            "or pass --open if the network is yours alone."
        )
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        listener = stack.enter_context(socket.socket(family, proto=socket.IPPROTO_TCP))
        port = _bind(listener, address, port)
        configure_logs()
        artifacts = stack.enter_context(
            remote.for_serving(
                location,
                has_redis=bool(settings.redis_url),
                wait=settings.wait_for_model,
                on_error=lambda cause: log.error("mirror_failed", cause=cause),
            )
        )
        _check(artifacts, settings)
        if workers > 1:
            folder = stack.enter_context(TemporaryDirectory(prefix="whyrec-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        config = uvicorn.Config(
            partial(_worker, artifacts, settings, is_local, on_ready and partial(on_ready, url)),
            factory=True,
            workers=workers,
            http=LimitedProtocol,
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_lame_duck=settings.drain_seconds,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
            timeout_worker_healthcheck=30,
        )
        store = "redis" if settings.redis_url else "sqlite"
        log.info("starting", url=url, workers=workers, store=store)
        # Uvicorn raises the signal again once it has stopped; a clean stop should exit with 0.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        if workers > 1:
            Multiprocess(config, sockets=[listener]).run()
        else:
            uvicorn.Server(config).run([listener])


def _worker(*arguments: Any) -> Any:
    from whyrec.app.main import start_worker

    return start_worker(*arguments)


def _check(artifacts: Path, settings: Settings) -> None:
    """Raise here, as one message, what would otherwise stop each worker."""
    from whyrec.explain import load_templates
    from whyrec.live.log import check_before_serving
    from whyrec.storage.versions import open_current

    load_templates(settings.templates)
    if not settings.wait_for_model:
        open_current(artifacts)
    check_before_serving(artifacts, settings.store)


def _resolve(host: str) -> tuple[socket.AddressFamily, str]:
    """IPv4 where the name has both kinds of address."""
    try:
        return min((found[0], str(found[4][0])) for found in socket.getaddrinfo(host, None))
    except (OSError, UnicodeError):
        raise SettingsError(f"--host {host!r} is neither an address nor a known name.") from None


def _bind(listener: socket.socket, address: str, port: int) -> int:
    """Take the port, and return its number. No connection is accepted until a worker listens."""
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if sys.platform == "linux":  # Accepted connections inherit it.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * UNREAD_SECONDS)
        listener.bind((address, port))
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on {address}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None
    return int(listener.getsockname()[1])
