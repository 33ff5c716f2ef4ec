"""From data files to a bundle: reading, the models, blending and evaluation."""
