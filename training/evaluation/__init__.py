"""Evaluating served lists and clicks on held-out rows. Nothing here imports torch."""
