"""A task on the training device: feedback, facts and validation, over sparse edge operations."""
