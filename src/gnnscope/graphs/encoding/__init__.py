"""From the user's `Data` objects to typed graphs, and back."""
