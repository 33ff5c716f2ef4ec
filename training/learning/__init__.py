"""Gradient steps for one model: the shared loop, its checkpoints and its processes."""
