"""The experiments of the path-exclusion paper: `python -m benchmarks.paper_paths --help`."""
