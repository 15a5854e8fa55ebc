"""Predictions averaged over rows: marginal effects and marginal means."""
