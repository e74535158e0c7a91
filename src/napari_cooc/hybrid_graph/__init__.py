"""The hybrid graph model (Liu, Lin, Tang and Yu, 2007)."""
