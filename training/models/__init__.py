"""KGAT, ripple attention and SIGformer, behind one interface."""
