"""Learners hold the training rows and turn lists of two-class problems into separators.

They choose the solver and share the problems out to threads. They know no tree.
"""
