"""Drawing from the posterior of a generalised linear model."""
