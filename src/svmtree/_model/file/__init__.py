"""A tree's entry in the model file, and the migration of older formats."""
