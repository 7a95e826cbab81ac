"""Grow the tree, train its nodes and rerankers, calibrate them, and build the model."""
