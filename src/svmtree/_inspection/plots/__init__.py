"""Pictures of a model and its results."""
