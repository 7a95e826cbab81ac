"""What serves the comparison with the paper: its baselines and its bound."""
