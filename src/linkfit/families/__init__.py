"""Links and response distributions."""
