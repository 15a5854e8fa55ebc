"""How uncertain an estimate is: by Wald's approximation, by a posterior, or not known."""
