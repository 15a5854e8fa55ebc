"""Tables, tests and intervals for the coefficients, and comparisons of models."""
