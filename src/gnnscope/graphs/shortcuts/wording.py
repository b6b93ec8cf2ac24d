"""Says in words what the fidelity of each probe means."""

from gnnscope.graphs.core.rewiring import WELL_MIXED
from gnnscope.shares import percent

# Of the way from a constant guess to full agreement: what counts as all of it, and as little.
_ALL, _LITTLE = 0.9, 0.25
_REMOVALS = {
    "rewire": ("Shuffling the edges", "the wiring", "No edge can move without changing a degree."),
    "node_features": ("Erasing the node features", "them", "All nodes have the same features."),
    "edge_features": ("Erasing the edge features", "them", "All edges have the same features."),
}
_GUESSES = {"size": "Node count alone", "composition": "Counting the types alone"}


def explains_all(fidelity: float | None, baseline: float) -> bool:
    return fidelity is not None and fidelity - baseline >= _ALL * (1 - baseline)


def _explains_little(fidelity: float, baseline: float) -> bool:
    return fidelity - baseline <= _LITTLE * (1 - baseline)


def sentence(probe: str, fidelity: float | None, baseline: float, moved: float) -> str:
    if fidelity is None:
        return _REMOVALS[probe][2]
    guess = percent(baseline)
    score = f"{percent(fidelity)} of the model's predictions (a constant guess gets {guess})"
    is_little = _explains_little(fidelity, baseline)
    degree = 0 if explains_all(fidelity, baseline) else 2 if is_little else 1
    if probe in _GUESSES:
        verdict = ("nearly all", "part", "little")[degree]
        return f"{_GUESSES[probe]} gives {score}, so it explains {verdict} of them."
    start, what, _ = _REMOVALS[probe]
    if probe == "rewire" and degree == 0 and moved < WELL_MIXED:
        return f"{start} keeps {score}, but the degrees let only {moved:.0%} of the edges move."
    verdict = ("does not need", "partly needs", "needs")[degree]
    return f"{start} keeps {score}, so the model {verdict} {what}."


def summary(fidelity: dict[str, float | None], baseline: float, moved: float) -> str:
    if baseline == 1:
        return "The model gives every graph the same prediction."
    findings = {
        "size": "Graph size alone gives {} of the model's predictions.",
        "composition": "Counting types, with no wiring, gives {} of the model's predictions.",
    }
    if moved >= WELL_MIXED:
        findings["rewire"] = "Shuffling the edges keeps {} of the model's predictions."
    for probe, finding in findings.items():
        if explains_all(fidelity[probe], baseline):
            return finding.format(percent(fidelity[probe]))
    best = max(_GUESSES, key=lambda probe: fidelity[probe] or 0)
    if _explains_little(fidelity[best] or 0, baseline):
        return "Neither graph size nor counting types explains the model's predictions."
    return (
        f"{_GUESSES[best]} gives {percent(fidelity[best])} of the model's predictions, against "
        f"{percent(baseline)} for a constant guess."
    )
