"""Which answers can be trusted: how familiar a row is, and the promises that follow."""
