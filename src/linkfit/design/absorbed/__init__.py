"""Absorbed factors are a design's last columns: one for each of perhaps millions of levels."""
