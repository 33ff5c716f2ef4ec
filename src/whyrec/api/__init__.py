"""The Python API. Its names are used from the top level, as in `whyrec.load`."""
