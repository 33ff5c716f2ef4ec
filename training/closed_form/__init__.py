"""Regressions that several parts of the score share, solved without gradient steps."""
