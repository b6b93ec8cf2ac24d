"""What is left of a model's behaviour when it sees less than the whole graph."""
