"""Find the tree's shape: which classes part at each node."""
