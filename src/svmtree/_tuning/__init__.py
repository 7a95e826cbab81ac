"""Choose the metric, kernel, gamma and C by cross-validation."""
