"""Learn features from the labels: class scores, and the warp of each column."""
