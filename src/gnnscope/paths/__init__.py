"""Meta-path exclusion: which routes through a graph a model depends on."""
