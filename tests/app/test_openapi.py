"""Schemathesis holds the service to its own OpenAPI document."""

import subprocess
import sys
from pathlib import Path

from tests.support.shop import ok, running

CHECKS = "not_a_server_error,status_code_conformance,response_schema_conformance"


def test_generated_requests_get_documented_answers_and_no_5xx(artifacts, tmp_path):
    with running(artifacts) as http:
        command = [Path(sys.executable).with_name("schemathesis"), "run"]
        command += [str(http.base_url.join("/openapi.json")), "--checks", CHECKS, "--seed", "1"]
        command += ["--phases", "examples,fuzzing", "--max-examples", "15", "--no-shrink"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout[-5000:]


def test_operations_have_the_names_that_a_generated_client_needs(reader):
    document = ok(reader.get("/openapi.json"))
    paths = document["paths"]
    assert document["components"]["securitySchemes"]["key"]["name"] == "X-API-Key"
    names = [operation["operationId"] for path in paths.values() for operation in path.values()]
    assert len(set(names)) == len(names)
    assert paths["/recommend/{user}"]["get"]["operationId"] == "recommend"
