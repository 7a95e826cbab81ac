"""`Predictor`, and the prediction methods that it shares with the classifiers."""
