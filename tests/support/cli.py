"""Running the installed `whyrec` command."""

import os
import subprocess
import sysconfig
from pathlib import Path

SCRIPTS = Path(sysconfig.get_path("scripts"))


def whyrec(*arguments, ok=True, env=None, cwd=None):
    """Run it to its end, and check that it succeeded or, with `ok=False`, failed cleanly."""
    result = subprocess.run(
        [SCRIPTS / "whyrec", *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        timeout=300,
    )
    assert (result.returncode == 0) == ok, result.stderr
    assert "Traceback" not in result.stderr
    return result
