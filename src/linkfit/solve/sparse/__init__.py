"""The Cholesky factorization of a matrix over the levels of several wide factors."""
