"""Measures a pattern's effect: breaks it where it is and adds it where not, with controls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.arrays import best_in_group, offsets
from gnnscope.graphs.core.graphset import NO_ITEMS, GraphSet
from gnnscope.graphs.core.portions import WORKING_BULK, chunks
from gnnscope.graphs.core.structure import component_counts, find_bridges
from gnnscope.graphs.domain import Domain
from gnnscope.graphs.goals import Goal
from gnnscope.graphs.motifs.census import Census
from gnnscope.graphs.motifs.evidence import FEWEST_TRIALS, NO_TRIALS, Arm, Evidence
from gnnscope.graphs.motifs.grafting import Grafter
from gnnscope.graphs.motifs.matching import count, occurrences
from gnnscope.graphs.motifs.pattern import Pattern
from gnnscope.graphs.motifs.surgery import MAX_EDITS, Surgeon, places_in, places_of
from gnnscope.graphs.oracle import Session

QUERIES_PER_TRIAL = 4  # a break and an addition, each with its control
_ATTEMPTS = 3  # edits made for each trial, of which the most realistic is used


@dataclass(frozen=True)
class Question:
    """Whether `pattern` acts in the direction `sign`, with the `spared` patterns held fixed.

    One edit to each occurrence shows whether all its parts are needed. But a trained model still
    knows a group with one atom changed, so the size of the effect takes edits to all of them.
    Every other trial makes those or, with `whole`, every trial.
    """

    pattern: Pattern
    sign: int
    spared: Sequence[Pattern] = ()
    whole: bool = False

    def wholly(self, attempts: int) -> ndarray:
        return (np.arange(attempts) // _ATTEMPTS % 2 == 0) | self.whole


@dataclass(frozen=True)
class _Starts:
    """Graphs to edit."""

    graphs: GraphSet
    hosts: ndarray  # the real graph behind each
    flaws: ndarray


@dataclass(frozen=True)
class _Attempts:
    """For each start, a few pairs of graphs that are alike but for the motif."""

    starts: _Starts
    pairs: GraphSet  # all that were treated, then their controls
    sound: ndarray


@dataclass(frozen=True)
class _Edits:
    """The best pair for each start that has a sound one."""

    starts: ndarray
    treated: _Starts
    control: GraphSet
    realistic: ndarray


def _for_all(function: Callable[[GraphSet], ndarray], sets: list[GraphSet]) -> list[ndarray]:
    """One call for all sets, because a call costs more than a few graphs do."""
    return np.split(function(GraphSet.join(sets)), offsets(np.array([*map(len, sets)]))[1:-1])


class Lab:
    """Runs trials on the graphs of a census."""

    def __init__(
        self, domain: Domain, session: Session, goal: Goal, census: Census, rng: np.random.Generator
    ) -> None:
        self._domain, self.session, self.goal, self._rng = domain, session, goal, rng
        self.census = census
        self._surgeon, self._grafter = Surgeon(domain, rng), Grafter(domain, census.graphs, rng)
        self._real_flaws = self._flaws(census.graphs)

    def test(self, questions: list[Question], trials: int) -> list[Evidence]:
        """At most `trials` of each kind for each question."""
        bulk = np.full(len(questions), 2 * _ATTEMPTS * trials * self.census.graphs.bulk.mean())
        runs = chunks(bulk.astype(np.int64), len(questions), WORKING_BULK // 4)
        return [e for run in runs for e in self._test([questions[i] for i in run], trials)]

    def _test(self, questions: list[Question], trials: int) -> list[Evidence]:
        attempts, copies = zip(*(self._break(q, trials) for q in questions), strict=True)
        breaks = self._best(attempts)
        rows = zip(questions, copies, breaks, strict=True)
        additions = self._best([self._add(*row, trials) for row in rows])
        sets = [part for e in breaks + additions for part in (e.treated.graphs, e.control)]
        answers = _for_all(self._probabilities, sets)
        measured = list(zip(answers[::2], answers[1::2], strict=True))

        found, real = [], self.census.probability
        for i, question in enumerate(questions):
            broken, added = breaks[i], additions[i]
            without, with_it = measured[i], measured[len(questions) + i]
            # The first starts of an addition are graphs that have just lost the motif.
            before, restored = real[added.treated.hosts], without[0][: trials // 2]
            is_restored = added.starts < len(restored)
            before[is_restored] = restored[added.starts[is_restored]]
            arms = (
                _arm(broken, *without, real[broken.treated.hosts], -1),
                _arm(added, *with_it, before, 1),
            )
            found.append(Evidence(question.pattern, question.sign, *arms, copies[i]))
        return found

    def _probabilities(self, graphs: GraphSet) -> ndarray:
        return self.goal.probability(self.session.ask(graphs)) if len(graphs) else np.zeros(0)

    def _flaws(self, graphs: GraphSet) -> ndarray:
        if len(graphs) == 0:
            return np.zeros((0, 2), np.int64)
        violations = self._domain.grammar.violations(graphs)
        return np.column_stack([violations, 2 * component_counts(graphs)])

    def _draw(self, flags: ndarray, count: int) -> _Starts:
        hosts = np.tile(self._rng.permutation(np.flatnonzero(flags)), 4)[:count]
        return _Starts(self.census.graphs.take(hosts), hosts, self._real_flaws[hosts])

    def _break(self, question: Question, trials: int) -> tuple[_Attempts, int]:
        """Also returns how many edits it usually takes, and so how many copies a holder has."""
        census, surgeon, pattern = self.census, self._surgeon, question.pattern
        favoured = census.is_member == (question.sign > 0)
        starts = self._draw(favoured & (census.counts(pattern) > 0), trials)
        if len(starts.hosts) == 0:
            return _Attempts(starts, starts.graphs, np.zeros(0, bool)), 0
        ids = np.repeat(starts.hosts, _ATTEMPTS)
        graphs, found = census.graphs.take(ids), census.matches_in(pattern, ids)
        own = places_of(pattern, found)
        kept = places_in((other, census.matches_in(other, ids)) for other in question.spared)
        places, edits, unfinished = surgeon.breaking(
            len(ids), pattern, found, kept, question.wholly(len(ids))
        )
        bridges = find_bridges(graphs)
        treated = surgeon.apply(graphs, places, bridges)
        others, crowded = surgeon.elsewhere(graphs, places, np.union1d(own, kept), bridges)
        control = surgeon.apply(graphs, others, bridges, graphs.edge_counts - treated.edge_counts)

        pairs = GraphSet.join([treated, control])
        left, remaining = count(pattern, pairs).reshape(2, -1)
        sound = np.where(unfinished, edits == MAX_EDITS, left == 0)
        sound &= (left < remaining) & _hold_alike(question.spared, pairs)
        sound[crowded] = False
        typical = np.sort(edits)[int(np.ceil(0.7 * (len(edits) - 1)))]
        return _Attempts(starts, pairs, sound), int(np.clip(typical, 1, MAX_EDITS))

    def _add(self, question: Question, copies: int, broken: _Edits, trials: int) -> _Attempts:
        """The control gets the same graft, with each copy spoiled by one edit."""
        census, pattern, lost = self.census, question.pattern, broken.treated
        if copies == 0:
            return _Attempts(lost, lost.graphs, np.zeros(0, bool))
        # Graphs that have just lost the motif have all else that it may need to act.
        restored = np.arange(len(lost.hosts))[: trials // 2]
        counts, favoured = census.counts(pattern), census.is_member == (question.sign > 0)
        usual = np.median(counts[favoured & (counts > 0)])
        lacks = ~favoured & (counts < usual)
        lackers = self._draw(lacks if lacks.any() else ~favoured, trials - len(restored))
        starts = _Starts(
            GraphSet.join([lost.graphs.take(restored), lackers.graphs]),
            np.concatenate([lost.hosts[restored], lackers.hosts]),
            np.concatenate([lost.flaws[restored], lackers.flaws]),
        )
        graphs = starts.graphs.take(np.repeat(np.arange(len(starts.hosts)), _ATTEMPTS))
        if pattern.hub is not None and pattern.demands[0] == 0 and not self._domain.is_molecular:
            # A grafted star would bring a crowd of leaves, which say more than its hub does.
            pairs = self._grafter.make_hubs(graphs, pattern, min(int(np.ceil(usual)), MAX_EDITS))
        else:
            treated, added = self._grafter.graft(graphs, pattern, copies, census.matches(pattern))
            kept = places_in((other, occurrences(other, treated)) for other in question.spared)
            whole = question.wholly(len(graphs))
            places = self._surgeon.breaking(len(graphs), pattern, added, kept, whole)[0]
            pairs = GraphSet.join([treated, self._surgeon.apply(treated, places)])
        more, fewer = count(pattern, pairs).reshape(2, -1)
        return _Attempts(starts, pairs, (more > fewer) & _hold_alike(question.spared, pairs))

    def _best(self, attempts: Sequence[_Attempts]) -> list[_Edits]:
        """Of each trial's sound attempts, the one that strays least from the data."""
        found = []
        for tried, flaws in zip(
            attempts, _for_all(self._flaws, [tried.pairs for tried in attempts]), strict=True
        ):
            flaws = flaws.reshape(2, len(tried.sound), 2)
            added = flaws - np.repeat(tried.starts.flaws, _ATTEMPTS, axis=0)
            harm, control_harm = added.clip(min=0).sum(2)
            ids = np.flatnonzero(tried.sound)
            ids = ids[best_in_group(ids // _ATTEMPTS, -(2 * harm + control_harm)[ids])]
            ids = ids if len(ids) >= FEWEST_TRIALS else NO_ITEMS
            starts = ids // _ATTEMPTS
            treated = _Starts(tried.pairs.take(ids), tried.starts.hosts[starts], flaws[0, ids])
            control = tried.pairs.take(ids + len(tried.sound))
            found.append(_Edits(starts, treated, control, harm[ids] == 0))
        return found


def _hold_alike(patterns: Sequence[Pattern], pairs: GraphSet) -> ndarray:
    """Whether each graph holds each pattern as often as its control does."""
    counts = np.array([count(pattern, pairs) for pattern in patterns]).reshape(
        -1, 2, len(pairs) // 2
    )
    return (counts[:, 0] == counts[:, 1]).all(0)


def _arm(edits: _Edits, treated: ndarray, control: ndarray, before: ndarray, sign: int) -> Arm:
    if len(treated) == 0:
        return NO_TRIALS
    changes = sign * (treated - control), sign * (treated - before)
    return Arm(edits.treated.hosts, *changes, edits.realistic)
