"""Fits beyond the exact solvers' reach: on landmarks, and on more rows than are held at once.

A sample decides the tree, the landmarks, the rivals and a start for every function. Passes over the
other rows then finish the functions, so memory does not grow with the rows and time grows linearly.
"""
