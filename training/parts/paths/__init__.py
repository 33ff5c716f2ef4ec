"""The path term: attention on facts, trained by a ranking loss. See `whyrec.score.parts.paths`."""

from whyrec.training.parts.paths.fitting import fit

__all__ = ["fit"]
