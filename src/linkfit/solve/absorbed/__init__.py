"""Eliminating the levels of absorbed factors from a Hessian, as an arrowhead's diagonal is."""
