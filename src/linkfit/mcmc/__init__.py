"""This package draws from a posterior by Markov chain Monte Carlo. It knows no family."""
