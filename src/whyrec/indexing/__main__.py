"""`python -m whyrec.indexing FOLDER`: training runs this in a process that never imports torch."""

import sys
from pathlib import Path

from whyrec.indexing import build_indices

build_indices(Path(sys.argv[1]))
