"""Generated datasets, loaders of the real ones, and the small reference models of both papers."""
