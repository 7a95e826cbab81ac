"""Frozen arrays in, class scores out. Nothing here knows how a model was trained."""
