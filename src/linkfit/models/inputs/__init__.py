"""From a fitter's arguments to a problem: rows, weights and the coded response."""
