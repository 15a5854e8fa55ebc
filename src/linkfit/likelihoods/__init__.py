"""Per-row maths: the loss, score and curvature of each model."""
