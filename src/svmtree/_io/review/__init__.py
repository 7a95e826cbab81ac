"""Review sheets: the record of how one was made, reading it back, and keeping it from harm."""
