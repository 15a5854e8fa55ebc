"""Diagnostics, scores and findings."""
