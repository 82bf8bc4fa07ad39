"""Exact nearest-neighbour search over HTTP, beside libraries in the same process."""
