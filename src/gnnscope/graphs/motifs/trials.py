"""Measures a pattern's effect: breaks it where it is and adds it where not, with controls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy import ndarray
from scipy.special import stdtrit

from gnnscope.graphs.core.arrays import best_in_group, is_among, share, sum_by
from gnnscope.graphs.core.graphset import NO_ITEMS, GraphSet
from gnnscope.graphs.core.structure import component_counts
from gnnscope.graphs.domain import Domain
from gnnscope.graphs.goals import Goal
from gnnscope.graphs.learners import Tree
from gnnscope.graphs.motifs.grafting import Grafter
from gnnscope.graphs.motifs.matching import Matches, count, embeddings, occurrences
from gnnscope.graphs.motifs.pattern import Pattern
from gnnscope.graphs.motifs.surgery import MAX_EDITS, Surgeon, graph_of, places_of
from gnnscope.graphs.oracle import Session

QUERIES_PER_TRIAL = 4  # a break and an addition, each with its control
LEAST_EFFECT = 0.05
_ATTEMPTS = 3  # edits made for each trial, of which the most realistic is used
_FEWEST_TRIALS = 3
_SLACK = 0.18


@dataclass(frozen=True)
class Arm:
    """The trials of one kind. Changes in probability are signed: with the motif, less without."""

    hosts: ndarray
    controlled: ndarray  # against the control edit
    direct: ndarray  # against the graph before any edit
    realistic: ndarray

    def __bool__(self) -> bool:
        return len(self.hosts) >= _FEWEST_TRIALS


_NO_TRIALS = Arm(NO_ITEMS, np.zeros(0), np.zeros(0), np.zeros(0, bool))


@dataclass(frozen=True)
class Evidence:
    pattern: Pattern
    sign: int  # the direction in which it was expected to act
    broken: Arm
    added: Arm
    copies: int = 0  # how many occurrences were broken or added in a graph, typically

    @property
    def arms(self) -> list[Arm]:
        return [arm for arm in (self.broken, self.added) if arm]

    @property
    def effect(self) -> float:
        return float(np.mean([arm.controlled.mean() for arm in self.arms]))

    @property
    def strength(self) -> float:
        """The effect in the expected direction, less what comes from the control's own edits."""
        parts = [
            min(self.sign * a.controlled.mean(), self.sign * a.direct.mean()) for a in self.arms
        ]
        return float(np.mean(parts)) if parts else -np.inf

    def keeps_up_with(self, other: "Evidence") -> bool:
        """Whether neither breaking nor adding it has clearly less effect than for the other."""
        slack = _SLACK * max(abs(arm.controlled.mean()) for arm in other.arms)
        for mine, theirs in ((self.broken, other.broken), (self.added, other.added)):
            if mine and theirs:
                noise = np.sqrt(sum(a.controlled.var() / len(a.hosts) for a in (mine, theirs)))
                loss = self.sign * (theirs.controlled.mean() - mine.controlled.mean())
                if loss > max(slack, noise):
                    return False
        return bool(self.added) or not other.added

    def reversed(self) -> "Evidence":
        """The same trials, read as a test of the opposite direction."""
        return replace(self, sign=-self.sign)

    @property
    def interval(self) -> tuple[float, float]:
        """95%, from Student's t. Trials that start from the same real graph count as one."""
        hosts, which = np.unique(np.concatenate([a.hosts for a in self.arms]), return_inverse=True)
        if len(hosts) < 2:
            return -1.0, 1.0
        shares = [(a.controlled - a.controlled.mean()) / len(a.hosts) for a in self.arms]
        influence = sum_by(which, np.concatenate(shares), len(hosts)) / len(self.arms)
        error = np.sqrt((influence**2).sum() * len(hosts) / (len(hosts) - 1))
        margin = float(stdtrit(len(hosts) - 1, 0.975) * error)
        return max(-1.0, self.effect - margin), min(1.0, self.effect + margin)

    @property
    def is_cause(self) -> bool:
        return self.strength >= LEAST_EFFECT and min(self.sign * e for e in self.interval) > 0


@dataclass(frozen=True)
class _Edits:
    """Pairs of graphs that are alike but for the motif, and the graphs that they came from."""

    treated: GraphSet
    control: GraphSet
    hosts: ndarray
    before: ndarray  # the probability of each before any edit
    realistic: ndarray


def _places(patterns: Sequence[Pattern], find: Callable[[Pattern], Matches]) -> ndarray:
    return np.unique(np.concatenate([NO_ITEMS, *(places_of(p, find(p)).ravel() for p in patterns)]))


class Lab:
    """Runs trials on `graphs`, whose probabilities and membership of the target are known."""

    def __init__(
        self,
        domain: Domain,
        session: Session,
        goal: Goal,
        graphs: GraphSet,
        probability: ndarray,
        is_member: ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._domain, self.session, self.goal, self._rng = domain, session, goal, rng
        self.graphs, self.probability, self.is_member = graphs, probability, is_member
        self._surgeon, self._grafter = Surgeon(domain, rng), Grafter(domain, graphs, rng)
        self._matches: dict[Pattern, Matches] = {}

    def matches(self, pattern: Pattern) -> Matches:
        if pattern not in self._matches:
            self._matches[pattern] = occurrences(pattern, self.graphs)
        return self._matches[pattern]

    def counts(self, pattern: Pattern) -> ndarray:
        return np.bincount(self.matches(pattern).graph, minlength=len(self.graphs))

    def is_widespread(self, pattern: Pattern) -> bool:
        """Whether most graphs on both sides hold it, so that only its number can matter."""
        holds = self.counts(pattern) > 0
        return bool(min(holds[self.is_member].mean(), holds[~self.is_member].mean()) > 0.5)

    def is_testable(self, pattern: Pattern) -> bool:
        """Not too rare to try on several graphs, nor a tangle that no few edits can thin out."""
        rough = np.bincount(embeddings(pattern, self.graphs).graph, minlength=len(self.graphs))
        crowds = [
            np.median(rough[side] / self.graphs.sizes[side])
            for side in (self.is_member, ~self.is_member)
        ]
        is_tangle = len(pattern.edges) > 1 and min(crowds) > 1
        return not is_tangle and int(np.count_nonzero(rough)) >= min(_FEWEST_TRIALS, len(rough) / 4)

    def fit(self, pattern: Pattern) -> float:
        """The share of the model's decisions that the best threshold on its number gives."""
        counts = self.counts(pattern)[:, None]
        return share(Tree.fit(counts, 1 * self.is_member, depth=1)(counts) == self.is_member)

    def contrast(self, pattern: Pattern) -> float:
        """The share of the target's graphs that hold it, less the share of the others."""
        holds = self.counts(pattern) > 0
        return float(holds[self.is_member].mean() - holds[~self.is_member].mean())

    def overlap(self, pattern: Pattern, others: Sequence[Pattern]) -> tuple[float, float]:
        """The share of its occurrences that touch those of the others, and that lie within them."""
        shared = is_among(places_of(pattern, self.matches(pattern)), _places(others, self.matches))
        return (share(shared.any(1)), share(shared.all(1))) if len(shared) else (1.0, 1.0)

    def test(self, pattern: Pattern, sign: int, trials: int, spared: Sequence[Pattern]) -> Evidence:
        """The `spared` patterns occur equally often in each graph and in its control."""
        counts, favoured = self.counts(pattern), self.is_member == (sign > 0)
        holders = np.flatnonzero(favoured & (counts > 0))
        if len(holders) == 0:
            return Evidence(pattern, sign, _NO_TRIALS, _NO_TRIALS)
        breaks, copies = self._break(pattern, self._draw(holders, trials), spared)
        broken, after = self._measure(breaks, -1)

        # Graphs that have just lost the motif have all else that it may need to act.
        restored = np.arange(len(after))[: trials // 2]
        lackers = np.flatnonzero(~favoured & (counts < np.median(counts[holders])))
        lackers = self._draw(
            lackers if len(lackers) else np.flatnonzero(~favoured), trials - len(restored)
        )
        graphs = GraphSet.join([self.graphs.take(lackers), breaks.treated.take(restored)])
        hosts = np.concatenate([lackers, breaks.hosts[restored]])
        before = np.concatenate([self.probability[lackers], after[restored]])
        additions = self._add(pattern, copies, graphs, hosts, before, spared)
        return Evidence(pattern, sign, broken, self._measure(additions, 1)[0], copies)

    def _draw(self, ids: ndarray, count: int) -> ndarray:
        return np.tile(self._rng.permutation(ids), 4)[:count]

    def _break(
        self, pattern: Pattern, hosts: ndarray, spared: Sequence[Pattern]
    ) -> tuple[_Edits, int]:
        """Also returns how many edits it usually takes, and so how many copies a holder has."""
        surgeon, ids = self._surgeon, np.repeat(hosts, _ATTEMPTS)
        graphs = self.graphs.take(ids)
        found = occurrences(pattern, graphs)
        own = places_of(pattern, found)
        kept = _places(spared, partial(occurrences, graphs=graphs))
        places, unfinished = surgeon.breaking(len(ids), found.graph, own, kept)
        treated = surgeon.apply(graphs, places)
        others, crowded = surgeon.elsewhere(graphs, places, np.union1d(own, kept))
        control = surgeon.apply(graphs, others, graphs.edge_counts - treated.edge_counts)

        left, remaining = np.split(count(pattern, GraphSet.join([treated, control])), 2)
        edits = np.bincount(graph_of(graphs, places), minlength=len(ids))
        good = left == 0
        good[unfinished] = edits[unfinished] == MAX_EDITS
        good &= left < remaining
        good[crowded] = False
        copies = int(np.clip(np.ceil(np.quantile(edits, 0.7)), 1, MAX_EDITS))
        return self._best(
            graphs, treated, control, good, ids, self.probability[ids], spared
        ), copies

    def _add(
        self,
        pattern: Pattern,
        copies: int,
        graphs: GraphSet,
        hosts: ndarray,
        before: ndarray,
        spared: Sequence[Pattern],
    ) -> _Edits:
        """The control gets the same graft, with each copy spoiled by one edit."""
        ids = np.repeat(np.arange(len(graphs)), _ATTEMPTS)
        graphs = graphs.take(ids)
        treated, added = self._grafter.graft(graphs, pattern, copies, self.matches(pattern))
        own = places_of(pattern, added)
        kept = _places(spared, partial(occurrences, graphs=treated))
        places = self._surgeon.breaking(len(ids), added.graph, own, kept)[0]
        control = self._surgeon.apply(treated, places)
        more, fewer = np.split(count(pattern, GraphSet.join([treated, control])), 2)
        return self._best(graphs, treated, control, more > fewer, hosts[ids], before[ids], spared)

    def _best(
        self,
        originals: GraphSet,
        treated: GraphSet,
        control: GraphSet,
        good: ndarray,
        hosts: ndarray,
        before: ndarray,
        spared: Sequence[Pattern],
    ) -> _Edits:
        """Of each trial's sound attempts, the one that strays least from the data."""
        both = GraphSet.join([treated, control])
        for other in spared:
            good = good & np.equal(*np.split(count(other, both), 2))
        every = GraphSet.join([originals, both])
        flaws = np.column_stack(
            [self._domain.grammar.violations(every), 2 * component_counts(every)]
        )
        was, in_treated, in_control = np.split(flaws, 3)
        harm, control_harm = ((now - was).clip(min=0).sum(1) for now in (in_treated, in_control))
        ids = np.flatnonzero(good)
        ids = ids[best_in_group(ids // _ATTEMPTS, -(2 * harm + control_harm)[ids])]
        return _Edits(treated.take(ids), control.take(ids), hosts[ids], before[ids], harm[ids] == 0)

    def _measure(self, edits: _Edits, sign: int) -> tuple[Arm, ndarray]:
        """The arm, and the probabilities of the treated graphs."""
        if len(edits.hosts) < _FEWEST_TRIALS:
            return _NO_TRIALS, np.zeros(0)
        answers = self.session.ask(GraphSet.join([edits.treated, edits.control]))
        treated, control = np.split(self.goal.probability(answers), 2)
        changes = sign * (treated - control), sign * (treated - edits.before)
        return Arm(edits.hosts, *changes, edits.realistic), treated
