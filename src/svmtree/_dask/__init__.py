"""Dask: run tasks on its workers, and take its collections. It is imported only when asked for."""
