"""From data files to a bundle: reading, the models, blending and evaluation."""

import os

# Torch reads this once. Without huge pages, page faults take up to a third of a large step.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
