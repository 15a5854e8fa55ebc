"""The elastic net: proximal Newton along a path of penalties."""
