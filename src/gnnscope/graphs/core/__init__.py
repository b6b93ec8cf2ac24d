"""Many graphs in flat arrays, and the graph algorithms that run on all of them at once."""
