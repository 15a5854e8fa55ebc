"""Models with penalised smooths: their problem, and what a fit knows of its curves."""
