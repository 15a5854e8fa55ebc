"""From a frame and a formula to the columns of a model."""
