"""A real redis-server on a free loopback port, with the settings that whyrec ships."""

import signal
import subprocess
from pathlib import Path

from redis import Redis, RedisError

from tests.support.server import eventually, free_port

SETTINGS = Path(__file__).parents[2] / "deploy" / "redis.conf"


class RedisServer:
    def __init__(self, folder, *arguments):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = Redis.from_url(self.url)
        self._command = ["redis-server", SETTINGS, "--dir", folder, "--port", str(self.port)]
        self._command += ["--bind", "127.0.0.1", *arguments]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.client.close()
        self.kill()

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def _answers(self):
        assert self.process.poll() is None, "redis-server exited"
        try:
            return self.client.dbsize() >= 0
        except RedisError:
            return False
