"""Two ways to compute a model's output with paths cut. Both give the same values."""
