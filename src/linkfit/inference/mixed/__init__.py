"""What follows from random effects: variance components, and predictions with or over them."""
