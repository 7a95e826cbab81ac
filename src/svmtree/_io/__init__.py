"""Read and write data files, and read a sentence encoder's."""
