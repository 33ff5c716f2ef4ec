"""The parts of the score that need no gradient steps."""
