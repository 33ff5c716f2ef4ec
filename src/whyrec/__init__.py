"""The core of whyrec: bundles, scores, lists and explanations. It never imports torch."""
