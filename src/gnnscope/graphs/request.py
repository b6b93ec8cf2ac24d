"""One call that generates graphs, and the report that its graphs come with."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from gnnscope.graphs import metrics
from gnnscope.graphs.domain import VALIDITY_SAMPLE, Domain
from gnnscope.graphs.generators.graphex import GraphEx
from gnnscope.graphs.generators.proposals import Licence, Proposer
from gnnscope.graphs.generators.search import Found, Search
from gnnscope.graphs.goals import Goal
from gnnscope.graphs.oracle import Answers, Session
from gnnscope.graphs.realism import main_sources


@dataclass(frozen=True)
class Request:
    domain: Domain
    session: Session
    real: Answers
    n: int
    method: str
    seed: int
    rng: np.random.Generator

    def sample_graphex(self, goal: Goal, *classes: ndarray) -> Found:
        real = self.domain.real
        fitted = GraphEx.fit(*(real.take(members) for members in classes))
        count = min(self.n, self.session.left)
        graphs = fitted.sample(count, self.rng, keep_isolated=bool((real.degrees == 0).any()))
        answers = self.session.ask(graphs)
        return Found(graphs, answers, float(goal.is_member(answers).mean()))

    def search(self, goal: Goal, members: ndarray, parents: ndarray, like: ndarray) -> Search:
        """A search within the range of `members`, from `parents`, for graphs such as `like`."""
        domain = self.domain
        if domain.expects_connected and domain.is_connected[parents].any():
            parents = parents[domain.is_connected[parents]]
        proposer = Proposer(domain, members, parents, self.rng)
        return Search(domain, self.session, goal, self.real, proposer, like, self.n, self.rng)

    def fields(self, goal: Goal, found: Found, members: ndarray, like: ndarray) -> dict[str, Any]:
        """The fields that prototypes and boundary graphs share."""
        domain, graphs, answers = self.domain, found.graphs, found.answers
        sketches = domain.sketches(graphs, score=goal.score(answers).tolist())
        searched = self.method == "auto"  # a search keeps only valid graphs
        valid = np.ones(len(graphs), bool) if searched else domain.validity(graphs)
        table = metrics.describe(domain, goal, graphs, answers, valid, domain.real.sizes[members])
        table["source"] = sources = main_sources(graphs) if searched else np.full(len(graphs), -1)
        if domain.is_molecular:
            table["smiles"] = [sketch.smiles for sketch in sketches]
        measured = metrics.summarise(domain, table, goal.is_member(answers)) | {
            "raw_accuracy": found.raw_accuracy,
            "top_source_share": metrics.top_source_share(sources),
            **metrics.resemblance(domain, graphs, like),
            "queries": self.session.spent,
            "requested": self.n,
            "returned": len(graphs),
        }
        notes = self._shortfall(found)
        if searched and len(graphs):
            notes += self._liberties(found, measured)
        return {
            "table": table,
            "graphs": domain.codec.data_list(graphs),
            "sketches": sketches,
            "legend": domain.legend,
            "metrics": measured,
            "notes": (*notes, *self._validity_notes(), *domain.notes, *self.session.notes),
            "seed": self.seed,
            "method": self.method,
        }

    def _shortfall(self, found: Found) -> list[str]:
        if len(found.graphs) == self.n:
            return []
        if found.out_of_queries or self.session.left == 0:
            reason = f"the budget of max_queries={self.session.budget} ran out"
        elif found.licence == Licence.EXHAUSTED:
            reason = "no more new, valid graphs could be made from the input"
        else:
            reason = "the other candidates did not pass"
        return [f"Only {len(found.graphs)} of the {self.n} graphs asked for were found: {reason}."]

    def _liberties(self, found: Found, measured: dict[str, Any]) -> list[str]:
        """The ways in which a search left the data behind, once it had run dry."""
        notes = []
        if measured["in_range"] < 1:
            notes.append(
                f"{1 - measured['in_range']:.0%} of the graphs are larger or smaller than any real "
                "graph of the class, because too few were found within its range."
            )
        if found.licence >= Licence.ANY_MIX and measured["type_distance"] > 0.1:
            notes.append(
                f"The shares of the node types differ from the real ones by "
                f"{measured['type_distance']:.2f}, because too few graphs were found that match."
            )
        if found.licence >= Licence.ANY_PATTERN:
            odd = np.count_nonzero(self.domain.grammar.violations(found.graphs))
            notes += [f"{odd} of the graphs hold a local pattern that the data does not."][:odd]
        if measured["top_source_share"] * len(found.graphs) > max(1, self.n // 10) + 0.5:
            notes.append(
                f"One input graph supplies most nodes of {measured['top_source_share']:.0%} of the "
                "graphs, so they are less varied than their number suggests."
            )
        return notes

    def _validity_notes(self) -> list[str]:
        domain = self.domain
        if not domain.checks_validity and not domain.is_molecular:
            return ["Validity: not checked. Pass atoms= and bonds=, or valid=."]
        if domain.checks_validity and len(domain.real) > VALIDITY_SAMPLE:
            return [f"The real data's valid share comes from {VALIDITY_SAMPLE} graphs."]
        return []
