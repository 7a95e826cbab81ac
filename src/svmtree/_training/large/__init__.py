"""Fit on more rows than an exact kernel fit can take."""
