"""Building, cross-validating and reporting a penalised path."""
