"""The compiled stages of a prediction, and the plan that runs them in one call."""
