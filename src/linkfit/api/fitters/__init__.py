"""One function per model, from a formula and data to a fit."""
