"""Grow a tree without labels."""
