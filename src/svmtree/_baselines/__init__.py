"""The implementation of `svmtree.baselines`."""
