"""The figures of a training run, and the report that shows them."""
