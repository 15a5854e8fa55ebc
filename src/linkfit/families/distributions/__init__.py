"""The distributions that a response can have, each with a set of parameters per row."""
