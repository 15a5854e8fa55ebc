"""Combining the fits to several imputations of one data set."""
