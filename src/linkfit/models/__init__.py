"""The fitters, and the fits that they return."""
