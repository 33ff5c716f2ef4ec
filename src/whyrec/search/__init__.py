"""Candidates for the top of a list, found without scoring the whole catalogue.

They come from two sources. The FAISS index finds the items whose embeddings suit the user's.
*Shortlists* hold, for each item, the others whose score it raises most, with the terms included.
A *retrieval plan* says how many to take from each source, and `whyrec.indexing` measures it.
"""
