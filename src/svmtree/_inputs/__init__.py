"""From a caller's arrays to the rows that training and prediction work on."""
