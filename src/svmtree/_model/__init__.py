"""Fitted models and the `Predictor` around them. Nothing here knows how a model is trained."""
