"""How a local copy of an artifacts folder in an object store is told from an original."""

COPY_MARK = "IS_A_COPY"
"""A file in `live/`. Beside it, live data is read-only: no write would reach the original."""
