"""The model frame, a type for each model, and the fitted model as plain data."""
