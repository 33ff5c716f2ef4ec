"""What an API server accepts although it could never work: names that refer to nothing."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

yaml = pytest.importorskip("yaml")
OVERLAYS = sorted((Path(__file__).parents[2] / "k8s" / "overlays").iterdir())


@pytest.fixture(scope="module", params=OVERLAYS, ids=lambda path: path.name)
def objects(request):
    if not shutil.which("kubectl"):
        pytest.skip("Needs kubectl on PATH; scripts/check-deploy installs it.")
    return list(
        yaml.safe_load_all(subprocess.check_output(["kubectl", "kustomize", request.param]))
    )


def of_kind(objects, *kinds):
    return [one for one in objects if one["kind"] in kinds]


def pods(objects):
    return [one["spec"]["template"] for one in of_kind(objects, "Deployment", "StatefulSet", "Job")]


def test_the_first_run_is_the_nightly_run(objects):
    [job], [nightly] = of_kind(objects, "Job"), of_kind(objects, "CronJob")
    assert job["spec"] == nightly["spec"]["jobTemplate"]["spec"]
    settings = job["spec"]["template"]["spec"]["containers"][0]["env"]
    n_nodes = int({one["name"]: one.get("value") for one in settings}.get("PET_NNODES", 1))
    assert job["spec"].get("completions", 1) == job["spec"].get("parallelism", 1) == n_nodes


def test_each_service_finds_a_pod_and_its_port(objects):
    for service in of_kind(objects, "Service"):
        selector = service["spec"]["selector"].items()
        [pod] = [pod for pod in pods(objects) if selector <= pod["metadata"]["labels"].items()]
        offered = {port["name"] for port in pod["spec"]["containers"][0].get("ports", [])}
        assert {port["targetPort"] for port in service["spec"].get("ports", [])} <= offered


def test_each_variable_is_set_before_it_is_used(objects):
    maps = {one["metadata"]["name"]: one["data"] for one in of_kind(objects, "ConfigMap")}
    for pod in pods(objects):
        [container] = pod["spec"]["containers"]
        sources = [one for one in container.get("envFrom", []) if "configMapRef" in one]
        known = {name for source in sources for name in maps[source["configMapRef"]["name"]]}
        for variable in container["env"]:
            assert set(re.findall(r"\$\((\w+)\)", variable.get("value", ""))) <= known
            known.add(variable["name"])
        words = " ".join(container.get("command", []) + container.get("args", []))
        assert set(re.findall(r"\$\((\w+)\)", words)) <= known


def test_each_volume_exists_and_no_key_has_a_default(objects):
    names = {one["metadata"]["name"] for one in of_kind(objects, "PersistentVolumeClaim")}
    volumes = [volume for pod in pods(objects) for volume in pod["spec"]["volumes"]]
    claims = [one["persistentVolumeClaim"] for one in volumes if "persistentVolumeClaim" in one]
    assert {claim["claimName"] for claim in claims} == names
    assert of_kind(objects, "Secret") == []
