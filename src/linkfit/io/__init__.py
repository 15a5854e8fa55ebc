"""Reading data, and reading and writing model records."""
