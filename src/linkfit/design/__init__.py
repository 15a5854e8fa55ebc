"""The columns of a model, and the products that a solver asks of them."""
