"""Explains graph classifiers: prototypes, boundary graphs, motifs and shortcuts."""
