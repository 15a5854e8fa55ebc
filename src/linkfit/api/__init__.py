"""The functions that users call, and the fits that those return."""
