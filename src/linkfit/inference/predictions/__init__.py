"""What a model says of each row: its mean, its distribution, and intervals for both."""
