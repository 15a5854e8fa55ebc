"""Problems, passes over their rows, and the solvers that use them."""
