"""Grow the tree, train its nodes and rivals, calibrate them, and freeze the result."""
