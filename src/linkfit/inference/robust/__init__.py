"""Sandwich and jackknife covariances, for independent rows and for clusters."""
