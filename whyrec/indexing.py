"""The last step of training: `python -m whyrec.indexing FOLDER`, in a process without torch."""

import sys
from pathlib import Path

from whyrec.bundle import Bundle
from whyrec.manifest import write_manifest


def build_indices(folder: Path) -> None:
    write_manifest(folder, Bundle(folder, verify=False).manifest)


if __name__ == "__main__":
    build_indices(Path(sys.argv[1]))
