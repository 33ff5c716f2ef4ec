"""KGAT, ripple attention and SIGformer, behind the one interface in `base.py`.

Each model's layers are written once and used by two forms. The published form follows the paper.
The inductive form, which the default recipe trains, has no parameters for users, so it can score a
history that it has never seen.
"""
