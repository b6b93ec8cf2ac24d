"""Makes graphs that are new and realistic, without asking the model."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.graphset import NO_ITEMS, GraphSet
from gnnscope.graphs.core.identity import Catalogue, fingerprints
from gnnscope.graphs.core.portions import WORKING_BULK, fitting
from gnnscope.graphs.domain import Domain
from gnnscope.graphs.generators.balance import Balance
from gnnscope.graphs.generators.edits import Editor
from gnnscope.graphs.generators.splice import Cuts, bridge_cuts, splice, sweep_cuts
from gnnscope.graphs.realism import Shape

_PARENTS = 300


class Licence(IntEnum):
    """How far proposals may stray. A search moves on only when it runs dry."""

    BRIDGES = 0  # swaps at bridges, within the sizes of the class
    ANY_MOVE = 1  # within those sizes, and the local patterns of the data
    ANY_MIX = 2  # the shares of the node types may differ from those of the class
    ANY_SIZE = 3
    ANY_PATTERN = 4
    ANY_SOURCE = 5  # one input may dominate the results
    EXHAUSTED = 6


@dataclass(frozen=True)
class Proposals:
    graphs: GraphSet
    oddness: ndarray  # 0 for a graph whose shape and local patterns the data could have


class Proposer:
    """`members` are the real graphs whose range to keep to; `parents`, those to start from."""

    def __init__(
        self, domain: Domain, members: ndarray, parents: ndarray, rng: np.random.Generator
    ) -> None:
        self._domain, self._rng = domain, rng
        self._shape = Shape(domain.real.take(members))
        self.founders = fitting(domain.real, rng.permutation(parents), _PARENTS, fewest=12)
        self._founders = domain.real.take(self.founders)
        self._heirs = self._founders.take(NO_ITEMS)
        self._seen = Catalogue()
        self.fresh_share = 1.0  # of the last round's realistic graphs, those that were new
        self._bridges: Cuts | None = bridge_cuts(self._founders, domain.grammar.joints)
        has_bridges = len(np.unique(self._bridges.graph)) >= 0.8 * len(self._founders)
        self.licence = Licence.BRIDGES if has_bridges else Licence.ANY_MOVE

    @cached_property
    def editor(self) -> Editor:
        return Editor(self._domain.grammar.sample, self._rng, self._domain.is_molecular)

    def adopt(self, heirs: GraphSet) -> None:
        """Let these graphs be parents too, so that edits and swaps add up."""
        heirs = GraphSet.join([heirs, self._heirs])
        self._heirs = heirs.take(fitting(heirs, np.arange(len(heirs)), _PARENTS))
        self._bridges = None

    def propose(
        self, count: int, balance: Balance, lean: Callable[[GraphSet], ndarray] | None = None
    ) -> Proposals:
        """With `lean`, aim for graphs on which it is 0."""
        if self._bridges is None:
            parents = GraphSet.join([self._founders, self._heirs])
            self._bridges = bridge_cuts(parents, self._domain.grammar.joints)
        parents, rng = self._bridges.graphs, self._rng
        count = max(8, min(count, int(WORKING_BULK / parents.bulk.mean())))
        # Real graphs keep half the say, or the search would drift away from them.
        weights = np.ones(len(parents))
        weights[len(self._founders) :] = min(1, len(self._founders) / max(1, len(self._heirs)))
        cuts, parts = [self._bridges], []
        if self.licence > Licence.BRIDGES:
            count = -(-count // 2)
            if not self._domain.is_molecular:
                cuts.append(sweep_cuts(parents, rng))
            drawn = rng.choice(len(parents), count, p=weights / weights.sum())
            once = self.editor.edit(parents, drawn).graphs
            parts += [once, self.editor.edit(once, np.arange(0, len(once), 2)).graphs]
        leanings = None if lean is None else lean(parents)
        parts += [splice(c, weights, count, self._appeal, balance, rng, leanings) for c in cuts]
        return self._screen(GraphSet.join(parts))

    def _appeal(self, sizes: ndarray) -> ndarray:
        excess = self._shape.size_excess(sizes)
        return excess == 0 if self.licence < Licence.ANY_SIZE else np.exp(-excess / 2)

    def _screen(self, graphs: GraphSet) -> Proposals:
        domain, licence = self._domain, self.licence
        if len(graphs) == 0:
            self.fresh_share = 0
            return Proposals(graphs, np.zeros(0))
        oddness, allowed = self._shape.judge(graphs, domain.expects_connected)
        allowed &= self._appeal(graphs.sizes) > 0
        if licence > Licence.BRIDGES:
            violations = domain.grammar.violations(graphs)
            allowed &= (violations == 0) | (licence >= Licence.ANY_PATTERN)
            oddness += violations
        prints, realistic = fingerprints(graphs), max(1, int(allowed.sum()))
        # The rare new graph that shares a fingerprint is not worth an exact test.
        allowed &= ~domain.catalogue.holds(graphs, prints, exact=False)
        graphs, prints, oddness = graphs.take(allowed), prints[allowed], oddness[allowed]
        new = self._seen.add(graphs, prints, exact=False)
        self.fresh_share = new.sum() / realistic
        return Proposals(graphs.take(new), oddness[new])
