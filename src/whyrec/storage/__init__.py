"""Bundles on disk, and the folder of versions that holds them."""
