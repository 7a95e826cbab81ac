"""From raw columns to one matrix of features: roles, numbers, dates, text and drift."""
