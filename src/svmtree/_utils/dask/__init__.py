"""Dask's clusters and collections."""
