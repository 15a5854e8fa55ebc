"""This package saves and loads fitted models."""
