"""Candidates for the top of a list, found without scoring the whole catalogue.

They come from two sources. The FAISS index finds the items whose keys suit the user vector.
*Shortlists* hold, for each item, the others whose score it raises most, co-liked term included.
A *route* says how many to take from each, and `whyrec.indexing` measures it.
"""
