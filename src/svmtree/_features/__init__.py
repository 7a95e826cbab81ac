"""From that matrix to the rows that one tree works on: a pipeline and its steps."""
