"""Grows new graphs from real ones, and keeps those that the model gives the wanted answer for.

Proposals are cheap and queries are not. So each round makes many graphs, and asks the model only
about those that a surrogate, fitted to all answers so far, expects to pass.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.arrays import first_of_each, mix, spread
from gnnscope.graphs.core.graphset import NO_ITEMS, GraphSet
from gnnscope.graphs.core.portions import fitting
from gnnscope.graphs.domain import Domain
from gnnscope.graphs.generators.balance import Balance
from gnnscope.graphs.generators.edits import Editor
from gnnscope.graphs.generators.proposals import Licence, Proposals, Proposer
from gnnscope.graphs.generators.surrogate import Surrogate
from gnnscope.graphs.goals import Goal
from gnnscope.graphs.oracle import Answers, Session
from gnnscope.graphs.realism import main_sources

_SAFE_RISK, _FAIR_RISK = 0.03, 0.1  # the chance that a bet lies outside the class
_SCARCE = 0.1
_DRY_ROUNDS = 3
_BREEDING_ROUNDS = 3
_FIRST_ROUND, _LARGEST_ROUND = 5, 1000


@dataclass(frozen=True)
class Found:
    graphs: GraphSet
    answers: Answers
    raw_accuracy: float
    licence: Licence = Licence.BRIDGES
    out_of_queries: bool = False

    def take(self, ids: ndarray) -> "Found":
        return replace(self, graphs=self.graphs.take(ids), answers=self.answers.take(ids))

    def best_first(self, goal: Goal) -> "Found":
        return self.take(np.argsort(-goal.merit(self.answers), kind="stable"))


@dataclass(frozen=True)
class _Pool:
    graphs: GraphSet
    oddness: ndarray
    features: ndarray
    deviations: ndarray
    sources: ndarray

    def _columns(self) -> tuple[ndarray, ...]:
        return self.oddness, self.features, self.deviations, self.sources

    def take(self, ids: ndarray) -> "_Pool":
        return _Pool(self.graphs.take(ids), *(column[ids] for column in self._columns()))

    def __add__(self, other: "_Pool") -> "_Pool":
        pairs = zip(self._columns(), other._columns(), strict=True)
        return _Pool(GraphSet.join([self.graphs, other.graphs]), *map(np.concatenate, pairs))

    def __len__(self) -> int:
        return len(self.graphs)


@dataclass(frozen=True)
class _Rating:
    priority: ndarray
    passes: ndarray  # the chance that the goal accepts the graph
    safe: ndarray
    fair: ndarray


class Search:
    """Finds `n` graphs that `goal` accepts and that together resemble the real graphs `like`."""

    def __init__(
        self,
        domain: Domain,
        session: Session,
        goal: Goal,
        real: Answers,
        proposer: Proposer,
        like: ndarray,
        n: int,
        rng: np.random.Generator,
    ) -> None:
        self._domain, self._session, self._goal, self._rng = domain, session, goal, rng
        self._proposer, self._n = proposer, n
        self._balance = Balance(domain.real.take(like[spread(len(like), 5000)]), n)
        if len(proposer.founders) < 10:  # too few for each to supply only a tenth
            self._balance.quota = -(-n // len(proposer.founders))
        others = fitting(domain.real, rng.permutation(len(domain.real)), 400)
        known = np.union1d(proposer.founders, others)
        # Repeats of a graph would predict each other, and make the surrogate too sure of itself.
        margins = goal.margin(real.take(known))
        levels = np.rint(1000 * (margins - margins.min()) / (np.ptp(margins) or 1)).astype(np.int64)
        distinct = first_of_each(mix(domain.prints[known], levels))
        known, margins = known[distinct], margins[distinct]
        features = domain.describe(domain.real.take(known))
        self._surrogate = Surrogate(features, margins, goal.is_narrow)
        clearance = goal.clearance(real.take(known))
        self._rivals = None if clearance is None else Surrogate(features, clearance)
        nothing = domain.real.take(NO_ITEMS)
        self._pool = self._pooled(Proposals(nothing, np.zeros(0)))
        self._kept, self._answers = [nothing], [real.take(NO_ITEMS)]
        self._needed, self._asked, self._misses = n, 0, 0
        self._fell_short = False

    def run(self, reserve: int = 0) -> Found:
        """Search until done, or until only `reserve` queries are left."""
        proposer = self._proposer
        dry_rounds = vain_rounds = tried = passed = 0
        # The larger the graphs, the dearer a round.
        most_vain = np.clip(15_000 / self._domain.real.bulk.mean(), 6, 40)
        while self._needed and proposer.licence < Licence.EXHAUSTED:
            if (affordable := self._session.left - reserve) <= 0:
                break
            chosen = self._choose(affordable)
            needed = self._needed
            if len(chosen):
                passed += self._ask(chosen)
                tried += len(chosen)
            is_dry = len(self._pool) < 20 and len(chosen) < min(self._needed, 4)
            # The later licences cost realism, so any progress is better.
            is_costly = proposer.licence >= Licence.ANY_SIZE
            is_dry &= not is_costly or needed == self._needed
            dry_rounds = dry_rounds + 1 if is_dry or not len(chosen) else 0
            patience = _DRY_ROUNDS * (3 if proposer.licence == Licence.ANY_SIZE else 1)
            is_stuck = tried >= max(100, 2 * self._n) and passed < 0.03 * tried
            # A search for ties can creep on, one query a round, where a wider licence would leap.
            vain_rounds = vain_rounds + 1 if self._goal.is_narrow and needed == self._needed else 0
            is_stuck |= vain_rounds >= most_vain * (3 if is_costly else 1)
            if dry_rounds >= patience or (is_stuck and proposer.licence < Licence.ANY_SOURCE):
                proposer.licence = Licence(proposer.licence + 1)
                self._balance.holds_types = proposer.licence < Licence.ANY_MIX
                self._balance.holds_sizes = proposer.licence < Licence.ANY_SIZE
                if proposer.licence == Licence.ANY_SOURCE:
                    self._balance.quota = self._n
                dry_rounds = vain_rounds = tried = passed = 0
        raw = 1 - self._misses / self._asked if self._asked else float("nan")
        graphs, answers = GraphSet.join(self._kept), Answers.join(self._answers)
        out_of_queries = self._needed > 0 and self._session.left <= reserve
        return Found(graphs, answers, raw, proposer.licence, out_of_queries)

    @property
    def editor(self) -> Editor:
        return self._proposer.editor

    @property
    def _swaps_only(self) -> bool:
        return self._proposer.licence == Licence.BRIDGES

    @property
    def _checks_afterwards(self) -> bool:
        """Swaps at bridges nearly always give valid molecules, so RDKit need see only the kept."""
        return self._swaps_only and self._domain.trusts_swaps

    def guess(self, graphs: GraphSet) -> ndarray:
        """The margin that the surrogate expects of each graph."""
        return self._surrogate.predict(self._domain.describe(graphs))[0]

    def _pooled(self, proposals: Proposals) -> _Pool:
        graphs = proposals.graphs
        measures = self._domain.describe(graphs), self._balance.deviations(graphs)
        return _Pool(graphs, proposals.oddness, *measures, main_sources(graphs))

    def _rate(self) -> _Rating:
        pool, goal = self._pool, self._goal
        passes, belongs = self._surrogate.chances(pool.features, goal.window, goal.member_window)
        if self._rivals is not None:
            clear = self._rivals.chances(pool.features, (0, np.inf))[0]
            passes, belongs = passes * clear, belongs * clear
        priority = 4 * np.log(passes + 1e-30) + 30 * np.log(belongs + 1e-30)
        priority -= 2 * (pool.oddness > 0) + 6 * pool.oddness
        useful = self._balance.has_room(pool.sources) & (passes >= 0.3)
        safe = belongs >= 1 - _SAFE_RISK / (1 + 2 * self._misses)
        return _Rating(priority, passes, useful & safe, useful & (belongs >= 1 - _FAIR_RISK))

    def _top_up(self, wanted: int) -> _Rating:
        """Propose until there are safe bets to choose from."""
        rating, per_graph = self._rate(), 6 if self._swaps_only else 8
        lean = self.guess if self._goal.is_narrow else None
        # The pool can evolve on the surrogate's word alone, while that has proved good.
        for attempt in range(_BREEDING_ROUNDS if self._misses < 0.1 * self._n else 1):
            if rating.safe.sum() >= (wanted if attempt else 1.5 * wanted) and not self._fell_short:
                break
            if attempt or (self._goal.is_narrow and len(self._pool)):
                self._proposer.adopt(self._pool.graphs.take(np.argsort(-rating.priority)[:40]))
            count = int(np.clip(per_graph * self._needed, 50 * per_graph, 4 * _LARGEST_ROUND))
            self._pool += self._pooled(self._proposer.propose(count, self._balance, lean))
            rating, self._fell_short = self._rate(), False
        return rating

    def _choose(self, affordable: int) -> _Pool:
        """Take the next graphs to ask about out of the pool."""
        # Start small, so that the surrogate learns before much is spent. Swaps at bridges keep
        # every local pattern, so there it has less to learn.
        boldness = 6 if self._swaps_only else 1
        growth = 1 if self._misses > boldness // 2 else 5 * boldness
        limit = min(affordable, max(boldness * _FIRST_ROUND, growth * self._asked), _LARGEST_ROUND)
        rating = self._top_up(min(limit, self._needed))
        pool, proposer, passes = self._pool, self._proposer, rating.passes
        is_used_up = proposer.fresh_share < _SCARCE and passes.sum() < self._needed
        if is_used_up and not rating.fair.any() and proposer.licence < Licence.ANY_SIZE:
            return pool.take(NO_ITEMS)  # a wider licence is a better bet than these dregs
        priority = rating.priority + self._rng.gumbel(size=len(pool))
        ranked = np.argsort(-priority, kind="stable")
        if proposer.licence < Licence.ANY_PATTERN:  # later, the quota may yet be lifted
            ranked = ranked[self._balance.has_room(pool.sources[ranked])]

        long_shots, fewest = ranked, 2
        if self._goal.is_narrow:  # every bet is a long shot, so make more, but few hopeless ones
            is_tried = passes[ranked] >= 0.1 * passes[ranked].max(initial=0)
            is_tried[: self._misses // 10] = True  # or a search without hope would never end
            long_shots = ranked[is_tried]
            fewest = max(10, self._needed)
        # The riskier the bets, the fewer are made at once.
        tiers = [
            (ranked[rating.safe[ranked]], limit),
            (ranked[rating.fair[ranked]], max(_FIRST_ROUND, self._asked // 3)),
            (long_shots, max(fewest, self._misses // 3)),
        ]
        # Among swaps, a few spare queries cost less than another round.
        chosen, hoped_for = NO_ITEMS, (1.5 if self._swaps_only else 1.1) * (self._needed + 2)
        for ids, most in tiers:
            enough = int(np.searchsorted(passes[ids].cumsum(), hoped_for)) + 1
            if len(chosen) < (count := min(most, limit, enough, len(ids))):
                columns = (priority, pool.deviations, pool.sources, passes)
                chosen = ids[self._balance.choose(count, *(column[ids] for column in columns))]
                self._fell_short |= len(chosen) < count
        rest = ranked[~np.isin(ranked, chosen)]
        self._pool = pool.take(fitting(pool.graphs, rest, 4 * _LARGEST_ROUND))
        if not self._checks_afterwards:
            chosen = chosen[self._domain.validity(pool.graphs.take(chosen))]
        return pool.take(chosen)

    def _ask(self, chosen: _Pool) -> int:
        goal, answers = self._goal, self._session.ask(chosen.graphs)
        margins, passed = goal.margin(answers), goal.accepts(answers)
        self._asked += len(chosen)
        self._misses += int((~goal.is_member(answers)).sum())
        kept = np.flatnonzero(passed)[: self._needed]
        if self._checks_afterwards:
            kept = kept[self._domain.validity(chosen.graphs.take(kept), remember=True)]
        self._kept.append(chosen.graphs.take(kept))
        self._answers.append(answers.take(kept))
        self._needed -= len(kept)
        self._surrogate.learn(chosen.features, margins)
        if self._needed == 0:
            return int(passed.sum())
        self._balance.keep(chosen.deviations[kept], chosen.sources[kept])
        miss = np.abs(margins - margins.clip(*goal.window))
        if self._rivals is not None and (clearance := goal.clearance(answers)) is not None:
            self._rivals.learn(chosen.features, clearance)
            miss -= clearance.clip(max=0)
        self._proposer.adopt(chosen.graphs.take(passed | (miss <= np.quantile(miss, 0.25))))
        return int(passed.sum())
