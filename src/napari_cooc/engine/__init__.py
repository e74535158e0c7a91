"""Mapping work over frames with dask, and caching what it returns."""
