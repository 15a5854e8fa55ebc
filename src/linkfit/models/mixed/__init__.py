"""Models with random effects: their problem, its solution, and what a fit keeps of it."""
