"""Real PostgreSQL and MariaDB servers on loopback, from Debian's packages."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.server import eventually, free_port

PASSWORD = "s3cr:et@/#word"
# Neither server runs as root.
_AS_USER = {"user": "nobody"} if os.geteuid() == 0 else {}


@contextmanager
def _scratch():
    with TemporaryDirectory() as folder:
        if _AS_USER:
            shutil.chown(folder, "nobody")
        yield Path(folder)


def _run(folder, *command, **options):
    return subprocess.run(command, cwd=folder, capture_output=True, **_AS_USER, **options)


@contextmanager
def _serving(folder, server, client, script):
    with subprocess.Popen(server, cwd=folder, stderr=subprocess.DEVNULL, **_AS_USER) as process:
        try:
            eventually(lambda: _run(folder, *client, input=b"SELECT 1;").returncode == 0, 60)
            _run(folder, *client, input=script.encode(), check=True)
            yield
        finally:
            process.terminate()


@contextmanager
def postgresql(script):
    """Yield the URL of a new database in which the SQL `script` has run."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None:
        pytest.skip("Needs Debian's postgresql.")
    with _scratch() as folder:
        port = str(free_port())
        setup = ["-D", "data", "-U", "shop", "--auth-host=scram-sha-256", "--no-sync", "-E", "UTF8"]
        _run(folder, programs / "initdb", *setup, "--no-locale", check=True)
        server = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder]
        client = [
            programs / "psql",
            "-h",
            folder,
            "-p",
            port,
            "-vON_ERROR_STOP=1",
            "postgres",
            "shop",
        ]
        with _serving(folder, server, client, f"ALTER USER shop PASSWORD '{PASSWORD}'; {script}"):
            yield f"postgresql://shop:{PASSWORD}@127.0.0.1:{port}/postgres"


@contextmanager
def mariadb(script):
    """Yield the URL of a new database in which the SQL `script` has run."""
    if not Path("/usr/sbin/mariadbd").exists():
        pytest.skip("Needs Debian's mariadb-server.")
    with _scratch() as folder:
        port, socket = free_port(), f"--socket={folder}/socket"
        data = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M"]
        _run(
            folder,
            "mariadb-install-db",
            *data,
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
            check=True,
        )
        server = ["/usr/sbin/mariadbd", *data, socket, "--bind-address=127.0.0.1", f"--port={port}"]
        client = ["mariadb", "--no-defaults", socket, "-uroot"]
        account = f"GRANT ALL ON shop.* TO shop@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'"
        with _serving(
            folder, server, client, f"CREATE DATABASE shop; USE shop; {account}; {script}"
        ):
            yield f"mysql://shop:{PASSWORD}@127.0.0.1:{port}/shop"
