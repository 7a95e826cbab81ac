"""Turn raw input into the float32 rows that a tree works on. Nothing here needs scikit-learn."""
