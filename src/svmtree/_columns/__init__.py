"""Tables of raw columns, what each column is taken for, and how it becomes features."""
