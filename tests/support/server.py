"""A real `whyrec serve` process on a free loopback port."""

import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import httpx

from tests.support.cli import WHYREC


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=20):
    """Wait until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still false after {seconds} s"
        time.sleep(0.02)
    return value


def environment(settings=None):
    """This process's environment, with only the given whyrec settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("WHYREC_")}
    return kept | (settings or {})


class Server:
    """Entering waits until `probe` answers 200."""

    def __init__(self, artifacts, *arguments, env=None, probe="/health/ready"):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = [WHYREC, "serve", "--artifacts", str(artifacts), "--port", str(self.port)]
        self._command += arguments
        self._environment, self._probe = environment(env), probe

    def __enter__(self):
        self._log = tempfile.NamedTemporaryFile("ab")
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=20)
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        try:
            self.process.wait(20)
        finally:
            self.kill()
            self._log.close()

    def start(self):
        self.process = subprocess.Popen(
            self._command, env=self._environment, stdout=self._log, stderr=self._log
        )
        eventually(self._answers, 60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def logs(self):
        return Path(self._log.name).read_text("utf-8")

    def _answers(self):
        assert self.process.poll() is None, f"The server exited:\n{self.logs()}"
        try:
            return self.http.get(self._probe).status_code == 200
        except httpx.TransportError:
            return False
