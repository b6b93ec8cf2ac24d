import numpy as np

from gnnscope.graphs.motifs.rule import Rule


def test_bounds_on_one_motif_read_as_a_range():
    counts = np.random.default_rng(0).integers(8, size=(400, 2))
    wanted = (counts[:, 0] >= 2) & (counts[:, 0] <= 4) & (counts[:, 1] <= 5)
    rule = Rule.fit(counts, wanted)
    assert np.array_equal(rule(counts), wanted)
    text = "The model says 'a' if the graph has 2 to 4 of M1 and at most 5 of M2."
    assert rule.text("a", ["M1", "M2"]) == text
