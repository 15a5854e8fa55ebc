"""Data files are read as people save them."""
