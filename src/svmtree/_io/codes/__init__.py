"""Read code lists and concordances as offices publish them."""
