"""Smoothing parameters by REML (Wood 2011), together with the variances of any random effects."""
