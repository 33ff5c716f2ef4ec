"""The training side of the parts of the score: one module for each, listed in `registry`."""
