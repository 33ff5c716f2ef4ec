"""The served score, in NumPy: its layout, its arithmetic and exact lists."""
