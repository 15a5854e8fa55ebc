"""What follows from a problem and its solution."""
