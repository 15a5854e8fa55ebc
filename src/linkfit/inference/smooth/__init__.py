"""The curves of a fit with penalised smooths: their values and their tests."""
