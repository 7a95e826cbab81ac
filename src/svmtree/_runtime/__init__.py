"""What all numerical code stands on: compiling, vector instructions and threads."""
