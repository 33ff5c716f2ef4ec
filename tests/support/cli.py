"""Running the installed `whyrec` command."""

import os
import subprocess
import sysconfig
from pathlib import Path

WHYREC = Path(sysconfig.get_path("scripts")) / "whyrec"


def whyrec(*arguments, ok=True, env=None, cwd=None):
    """Run it to its end, and check that it succeeded or, with `ok=False`, failed cleanly."""
    result = subprocess.run(
        [WHYREC, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        timeout=300,
    )
    assert (result.returncode == 0) == ok, result.stderr
    assert "Traceback" not in result.stderr
    return result
