"""The implementation of `svmtree.plot`."""
