"""Picks the causes among the leads: the strongest first, then each given those before it."""

from dataclasses import dataclass, field

from gnnscope.graphs.motifs.mining import Lead
from gnnscope.graphs.motifs.pattern import Pattern
from gnnscope.graphs.motifs.trials import LEAST_EFFECT, QUERIES_PER_TRIAL, Evidence, Lab
from gnnscope.graphs.oracle import Session

MAX_CAUSES, MAX_COMPANIONS = 5, 3
_SCREENING, _CLOSER, _FINAL = 6, 14, 32  # trials
_KEPT_SHARE = 0.85  # a simpler motif is preferred if it keeps this much of the effect
_SIMPLER_TRIED = 5
_COMPANION_CONTRAST = 0.3


def _standing(evidence: Evidence) -> float:
    """Strength, discounted where it takes many edits: enough changes to anything move a model.

    Of two motifs that act as each other's opposite, the one for the target is the plainer.
    """
    return (
        evidence.strength * (1 if evidence.sign > 0 else _KEPT_SHARE) / max(1, evidence.copies / 4)
    )


@dataclass
class Selection:
    lab: Lab
    session: Session
    causes: list[Evidence] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._reserve = min(
            self.session.left // 3, (MAX_CAUSES + MAX_COMPANIONS) * _FINAL * QUERIES_PER_TRIAL
        )
        self._closer: dict[tuple[int, int, int], Evidence] = {}
        self.cut_short = False

    def run(self, leads: list[Lead]) -> list[Evidence]:
        """Causes and companions, measured afresh so that having been picked does not flatter them."""
        affordable = (self.session.left - self._reserve) // (2 * _SCREENING * QUERIES_PER_TRIAL)
        screened = [
            self.lab.test(lead.pattern, _sign(lead), _SCREENING, []) for lead in leads[:affordable]
        ]
        self.cut_short = affordable < len(leads)
        self._find_causes(screened)
        if not self.causes:
            return []
        rows = [(cause.pattern, cause.sign) for cause in self.causes] + self._companions(leads)
        trials = min(_FINAL, self.session.left // (len(rows) * QUERIES_PER_TRIAL))
        final = [
            self.lab.test(p, sign, trials, [c for c in self._spared if not c.contains(p)])
            for p, sign in rows
            if trials
        ]
        # A cause that fails its last test is dropped. It is no companion: its effect was not near 0.
        return [e for e in final if e.arms and (e.is_cause or abs(e.effect) < LEAST_EFFECT)]

    @property
    def _spared(self) -> list[Pattern]:
        return [cause.pattern for cause in self.causes]

    def _look_closer(self, pattern: Pattern, sign: int) -> Evidence | None:
        """None once the budget is spent."""
        key = pattern.key, sign, len(self.causes)
        if key not in self._closer:
            if self.session.left - self._reserve < _CLOSER * QUERIES_PER_TRIAL:
                self.cut_short |= not self.causes
                return None
            self._closer[key] = self.lab.test(pattern, sign, _CLOSER, self._spared)
        return self._closer[key]

    def _find_causes(self, queue: list[Evidence]) -> None:
        """Lazily greedy: a lead is measured again only when it is the best on older evidence."""
        while len(self.causes) < MAX_CAUSES:
            queue = sorted((e for e in queue if e.strength >= self._bar(e.pattern)), key=_standing)
            if not queue:
                return
            best = queue.pop()
            if (fresh := self._look_closer(best.pattern, best.sign)) is None:
                return
            if fresh is not best:
                queue.append(fresh)
            elif best.is_cause:
                self.causes.append(self._simplest(best, queue))

    def _bar(self, pattern: Pattern) -> float:
        """The strength that a new cause needs. A variant of a known one must add much to it."""
        related = []
        for cause in self.causes:
            touching, within = self.lab.overlap(pattern, [cause.pattern])
            if cause.pattern.contains(pattern) or within > 0.5:
                return float("inf")
            if touching > 0.5:
                related.append(max(2 * LEAST_EFFECT, cause.strength / 2))
        return max(related, default=LEAST_EFFECT)

    def _simplest(self, best: Evidence, queue: list[Evidence]) -> Evidence:
        bar = _KEPT_SHARE * _standing(best)
        while True:
            pattern = best.pattern
            known = [
                e.pattern for e in queue if _standing(e) >= bar and pattern.contains(e.pattern)
            ]
            parts = [*sorted(known, key=lambda part: part.size), *pattern.simpler()]
            parts = [p for p in parts if p.size < pattern.size and self._bar(p) <= best.strength]
            for part in parts[:_SIMPLER_TRIED]:
                evidence = self._look_closer(part, best.sign)
                if evidence is not None and _standing(evidence) >= bar and evidence.is_cause:
                    best, bar = evidence, max(bar, _KEPT_SHARE * _standing(evidence))
                    break
            else:
                return best

    def _companions(self, leads: list[Lead]) -> list[tuple[Pattern, int]]:
        """What a look at the classes alone would have blamed."""
        rows: list[tuple[Pattern, int]] = []
        for lead in leads:
            taken = self._spared + [pattern for pattern, _ in rows]
            if (
                len(rows) < MAX_COMPANIONS
                and _sign(lead) * self.lab.contrast(lead.pattern) >= _COMPANION_CONTRAST
                and not any(other.contains(lead.pattern) for other in taken)
                and self.lab.overlap(lead.pattern, taken)[0] <= 0.5
            ):
                rows.append((lead.pattern, _sign(lead)))
        return rows


def _sign(lead: Lead) -> int:
    return 1 if lead.contrast >= 0 else -1
