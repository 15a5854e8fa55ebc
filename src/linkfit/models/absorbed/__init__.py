"""What is particular to a model with absorbed factors."""
