"""Find which rows belong together, and make folds that keep them so."""
