"""Ways to make new graphs."""
