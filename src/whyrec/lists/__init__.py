"""Finished lists of items and users, as the service and the commands give them."""
