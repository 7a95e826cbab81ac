"""Facts about a fitted model and its results, as plain data and as text."""
