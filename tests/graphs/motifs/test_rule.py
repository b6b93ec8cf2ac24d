import numpy as np

from gnnscope.graphs.motifs.rule import Rule


def test_bounds_on_one_motif_read_as_a_range():
    counts = np.random.default_rng(0).integers(8, size=(400, 2))
    wanted = (counts[:, 0] >= 2) & (counts[:, 0] <= 4) & (counts[:, 1] <= 5)
    rule = Rule.fit(counts, wanted, raises=[True, False])
    assert np.array_equal(rule(counts), wanted)
    text = "The model says 'a' if the graph has 2 to 4 of M1 and at most 5 of M2."
    assert rule.text("a", ["M1", "M2"]) == text


def test_a_rule_does_not_contradict_the_trials_for_a_small_gain():
    rng = np.random.default_rng(0)
    counts = np.column_stack([rng.integers(2, size=2000), rng.integers(8, size=2000)])
    # Graphs with few of M2 tend to hold some third thing that the model likes.
    chance = np.where(counts[:, 0] > 0, 0.8, np.where(counts[:, 1] <= 1, 0.7, 0.2))
    wanted = rng.random(2000) < chance

    def text(raises):
        return Rule.fit(counts, wanted, raises).text("a", ["M1", "M2"])

    assert text([True, False]) == "The model says 'a' if the graph has M1, or at most 1 of M2."
    assert text([True, True]) == "The model says 'a' if the graph has M1."
