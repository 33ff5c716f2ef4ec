"""Starting servers on loopback, loading them with wrk, and reading their cost from /proc."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import quote

import orjson

from tests.support.redis import RedisServer
from tests.support.server import Server
from whyrec.storage import versions
from whyrec.storage.manifest import MANIFEST, write_manifest

CONNECTIONS = 32
COLUMNS = ["A second", "Median, ms", "p99, ms", "Peak MiB"]


class Measured(NamedTuple):
    n_requests: int
    per_second: float
    median_ms: float
    p99_ms: float
    cpu_us: float
    """The server's CPU time for one request."""
    peak_mib: float

    def cells(self) -> list[str]:
        """Under the headings of `COLUMNS`."""
        latencies = f"{self.median_ms:.2f}", f"{self.p99_ms:.2f}"
        return [f"{self.per_second:,.0f}", *latencies, f"{self.peak_mib:,.0f}"]


def part(text: str) -> str:
    return quote(text, safe="")


def raw(path: str, body: Any = None, method: str = "POST") -> bytes:
    """One HTTP request: a GET, unless it has a body."""
    if body is None:
        return f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode()
    content = orjson.dumps(body)
    headers = f"Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(content)}"
    return f"{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + content


def load(
    server: Any,
    requests: Sequence[bytes],
    seconds: int,
    connections: int = CONNECTIONS,
    pause_ms: float = 0,
) -> Measured:
    """Send `requests` in turn, over and over. One failed request fails the benchmark."""
    with NamedTemporaryFile() as file:
        Path(file.name).write_bytes(b"".join(request + b"\0" for request in requests))
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s"]
        command += ["-s", str(Path(__file__).with_suffix(".lua")), server.url]
        settings = {"LOAD_FILE": file.name, "LOAD_PAUSE_MS": str(pause_ms)}
        before = _cpu_seconds(server.process.pid)
        output = subprocess.check_output(command, env=os.environ | settings)
    cpu_seconds = _cpu_seconds(server.process.pid) - before
    n_requests, elapsed_us, median_us, p99_us, n_failed = orjson.loads(output.splitlines()[-1])
    if n_failed:
        raise RuntimeError(f"{n_failed} requests failed, of those like {requests[0][:80]!r}")
    return Measured(
        n_requests,
        n_requests / elapsed_us * 1e6,
        median_us / 1000,
        p99_us / 1000,
        cpu_seconds * 1e6 / max(n_requests, 1),
        memory_mib(server, "status", "VmHWM"),
    )


def memory_mib(server: Any, file: str, field: str) -> float:
    """A figure from /proc, summed over the server's processes."""
    texts = (Path(f"/proc/{pid}/{file}").read_text() for pid in family(server.process.pid))
    return sum(int(re.findall(rf"^{field}:\s+(\d+)", text, re.M)[0]) for text in texts) / 1024


def family(pid: int) -> list[int]:
    children = " ".join(file.read_text() for file in Path(f"/proc/{pid}").glob("task/*/children"))
    return [pid, *(member for child in children.split() for member in family(int(child)))]


def _cpu_seconds(pid: int) -> float:
    stats = (
        Path(f"/proc/{one}/stat").read_text().rpartition(")")[2].split() for one in family(pid)
    )
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


@contextmanager
def scratch(artifacts: Path) -> Iterator[tuple[Path, Any]]:
    """A Redis, and an artifacts folder with two versions that link to the given model's files."""
    bundle = versions.open_current(artifacts)
    with TemporaryDirectory() as name, RedisServer(name) as redis:
        for version in ("second", "first"):
            folder = versions.version_folder(Path(name), version)
            folder.mkdir(parents=True)
            for file in bundle.folder.iterdir():
                if file.name != MANIFEST:
                    (folder / file.name).symlink_to(file.resolve())
            write_manifest(
                folder, bundle.manifest.model_copy(update={"version": version, "live": {}})
            )
            versions.switch_to(Path(name), version)
        yield Path(name), redis


def whyrec_server(artifacts: Path, redis: Any, *arguments: str, is_caching: bool = True) -> Any:
    settings = {"WHYREC_REDIS_URL": redis.url} | (
        {} if is_caching else {"WHYREC_CACHE_SECONDS": "0"}
    )
    return Server(artifacts, *arguments, env=settings)


class BaselineServer(Server):
    def __init__(self, artifacts: Path, redis: Any, is_caching: bool = True) -> None:
        # One thread for each search, which is the faster setting when requests overlap.
        super().__init__(artifacts, env={"OMP_NUM_THREADS": "1"})
        self._command = [sys.executable, "-m", "benchmarks.baseline_service", str(artifacts)]
        self._command += ["--port", str(self.port), "--redis-url", redis.url]
        self._command += [] if is_caching else ["--cache-seconds", "0"]
