"""The scikit-learn estimators: parameters and inputs checked, then handed to training."""
