import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.support.server import eventually, free_port

KEY, SECRET = "dummy-key", "dummy-secret"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """A client of a real SeaweedFS on loopback, to which this process and its children point."""
    s3fs = pytest.importorskip("s3fs", reason="Needs the s3 extra.")
    if not shutil.which("weed"):
        pytest.skip("Needs SeaweedFS's `weed` on PATH; scripts/check-deploy installs it.")
    folder = tmp_path_factory.mktemp("weed")
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    servers = ("master", "volume", "filer", "s3")
    ports = {f"{server}.port{kind}": free_port() for server in servers for kind in ("", ".grpc")}
    command = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += ["-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"]
    command += ["-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.minFreeSpace=0"]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "FSSPEC_CONFIG_DIR": str(folder / "none"),
    }
    with (
        pytest.MonkeyPatch.context() as patch,
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
                patch.delenv(name)
            for name, value in settings.items():
                patch.setenv(name, value)
            s3fs.S3FileSystem.clear_instance_cache()  # Those point to an earlier module's server.
            client = s3fs.S3FileSystem(
                endpoint_url=settings["AWS_ENDPOINT_URL"], use_listings_cache=False
            )

            def is_up():
                assert server.poll() is None, (folder / "log").read_text()
                return (folder / "s3.sock").exists()

            eventually(is_up, 90)
            client.mkdir("models")
            yield client
        finally:
            server.kill()
            for name in servers:  # SeaweedFS has no option for where these go.
                port = ports[f"{name}.port.grpc"]
                Path(f"/tmp/seaweedfs-{name}-grpc-{port}.sock").unlink(missing_ok=True)


@pytest.fixture
def url(s3):
    """An empty prefix."""
    return f"s3://models/{uuid.uuid4().hex}"
