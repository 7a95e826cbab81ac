"""What all other packages stand on: threads, compilation, array helpers and file containers."""
