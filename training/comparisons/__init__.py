"""`evaluate --full`: the comparisons that need training."""
