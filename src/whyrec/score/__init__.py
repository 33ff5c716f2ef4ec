"""The served score, in NumPy: its parts, how they add up, and exact lists."""
