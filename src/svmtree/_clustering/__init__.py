"""Find clusters in rows without labels: a start from the whole, then the paper's cuts top-down."""
