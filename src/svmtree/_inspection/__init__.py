"""Explanations, plots and the report: facts about a fitted `Predictor` and its results."""
