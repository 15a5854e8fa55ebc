"""Maximum marginal likelihood: random effects are integrated out, and their variances searched for.

The effects are b = factor @ u, for standard normal u. `linear` has the exact criterion of a linear
model, `laplace` and `quadrature` have those of any other likelihood, and `search` minimises each.
"""
