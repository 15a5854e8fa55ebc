"""The bases of penalised smooths, each rotated so that its penalties are diagonal."""
