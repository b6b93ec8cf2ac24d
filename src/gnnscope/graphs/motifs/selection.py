"""Picks the causes among the leads: the strongest first, then each given those before it."""

from gnnscope.graphs.motifs.evidence import LEAST_EFFECT, Evidence
from gnnscope.graphs.motifs.mining import Lead
from gnnscope.graphs.motifs.pattern import Pattern
from gnnscope.graphs.motifs.trials import QUERIES_PER_TRIAL, Lab, Question
from gnnscope.graphs.results import ANY

MAX_CAUSES, MAX_COMPANIONS = 5, 3
_SCREENING, _CLOSER, _FINAL = 8, 20, 48  # trials
_FEW_LEADS, _FEW_EDITS = 20, 4
_KEPT_SHARE = 0.7  # of the strength, that a simpler motif needs at least
_BETTER_FIT = 0.05
_SIMPLER_TRIED = 5
_COMPANION_CONTRAST = 0.3


class Selection:
    def __init__(self, lab: Lab) -> None:
        self.lab, self.census, self.session = lab, lab.census, lab.session
        self.causes: list[Evidence] = []
        self.cut_short = False
        self._reserve = self.session.left // 4  # for the last measurement
        self._closer: dict[tuple[int, int, int], Evidence] = {}

    def run(self, leads: list[Lead], bystanders: list[Lead]) -> list[Evidence]:
        """Causes and companions, measured afresh, so that being picked does not flatter them.

        The `bystanders` are known not to be causes, but may be companions.
        """
        affordable = (self.session.left - self._reserve) // (2 * _SCREENING * QUERIES_PER_TRIAL)
        tests = self.lab.test(
            [Question(x.pattern, _sign(x)) for x in leads[:affordable]], _SCREENING
        )
        self.cut_short = affordable < min(len(leads), _FEW_LEADS)
        # What goes with a class may yet speak against it, once all else is held fixed.
        self._find_causes([max(e, e.reversed(), key=self._standing) for e in tests])
        if not self.causes:
            return []
        rows = [(cause.pattern, cause.sign) for cause in self.causes] + self._companions(
            leads + bystanders
        )
        trials = min(_FINAL, self.session.left // (len(rows) * QUERIES_PER_TRIAL))
        questions = [Question(p, sign, self._held_fixed(p), whole=True) for p, sign in rows]
        final = self.lab.test(questions, trials) if trials else []
        # Where few edits of only one kind could be made, those are no fair sample.
        final = [e for e in final if len(e.arms) == 2 or 3 * e.trials >= trials]
        # A cause that fails this test is dropped, unless its effect now proves to be near 0.
        return [e for e in final if e.arms and (e.is_cause or abs(e.effect) < LEAST_EFFECT)]

    @property
    def _spared(self) -> list[Pattern]:
        return [cause.pattern for cause in self.causes]

    def _held_fixed(self, pattern: Pattern) -> list[Pattern]:
        """The other causes, less later ones that overlap it: those would hide some effect."""
        causes = self._spared
        place = causes.index(pattern) if pattern in causes else len(causes)
        apart = [c for c in causes[place + 1 :] if self.census.overlap(pattern, [c])[0] <= 0.5]
        return [c for c in causes[:place] + apart if not c.contains(pattern)]

    def _is_either_or(self, pattern: Pattern) -> bool:
        """Whether it demands one of just two types, so that more of it is less of the other."""
        stock, (node_types, _, edge_types) = self.census.graphs.stock, pattern.arrays()
        typed = [stock.node_type_count] * int((node_types != ANY).any())
        return typed + [stock.edge_type_count] * int((edge_types != ANY).any()) == [2]

    def _standing(self, evidence: Evidence) -> float:
        """Strength, with two corrections."""
        pattern, standing = evidence.pattern, evidence.strength
        # Enough changes to something that is everywhere move any model.
        if standing > 0 and self.census.is_widespread(pattern):
            standing /= max(1, evidence.copies / _FEW_EDITS)
        # Of two opposites, the one that speaks for the target is plainer.
        return standing * (0.7 if evidence.sign < 0 and self._is_either_or(pattern) else 1)

    def _look_closer(self, pattern: Pattern, sign: int) -> Evidence | None:
        """None once the budget is spent."""
        key = pattern.key, sign, len(self.causes)
        if key not in self._closer:
            if self.session.left - self._reserve < _CLOSER * QUERIES_PER_TRIAL:
                self.cut_short |= not self.causes
                return None
            self._closer[key] = self.lab.test([Question(pattern, sign, self._spared)], _CLOSER)[0]
        return self._closer[key]

    def _find_causes(self, queue: list[Evidence]) -> None:
        """Lazily greedy: a lead is measured again only when it is the best on older evidence."""
        while len(self.causes) < MAX_CAUSES:
            queue = sorted((e for e in queue if self._is_strong(e)), key=self._standing)
            if not queue:
                return
            best = queue.pop()
            if (fresh := self._look_closer(best.pattern, best.sign)) is None:
                return
            if fresh is not best:
                queue.append(fresh)
            elif best.is_cause:
                self.causes.append(self._sharpest(self._simplest(best, queue), [best, *queue]))

    def _is_strong(self, evidence: Evidence) -> bool:
        if self._standing(evidence) < LEAST_EFFECT:
            return False
        return evidence.strength >= self._bar(evidence.pattern)

    def _bar(self, pattern: Pattern) -> float:
        """The strength that a new cause needs. A variant of a known one must add much to it."""
        related = []
        for cause in self.causes:
            if self._is_either_or(pattern) and pattern.opposite().key == cause.pattern.key:
                return float("inf")
            touching, within = self.census.overlap(pattern, [cause.pattern])
            if cause.pattern.contains(pattern) or within > 0.5:
                return float("inf")
            if pattern.contains(cause.pattern) and pattern.demands == cause.pattern.demands:
                return float("inf")  # the same, with some unspecified nodes attached
            if touching > 0.5:
                related.append(max(2 * LEAST_EFFECT, cause.strength / 2))
        return max(related, default=LEAST_EFFECT)

    def _simplest(self, best: Evidence, queue: list[Evidence]) -> Evidence:
        start, bar = best, _KEPT_SHARE * self._standing(best)
        while True:
            pattern = best.pattern
            known = [e.pattern for e in queue if self._standing(e) >= bar]
            parts = [
                *sorted(filter(pattern.contains, known), key=lambda p: p.size),
                *pattern.simpler(),
            ]
            parts = [p for p in parts if p.size < pattern.size and self.census.is_testable(p)]
            parts = [p for p in parts if self._bar(p) <= best.strength]
            for part in list({part.key: part for part in parts}.values())[:_SIMPLER_TRIED]:
                found = self._look_closer(part, best.sign)
                if found is None or not found.is_cause or self._standing(found) < bar:
                    continue
                if found.keeps_up_with(start) and found.keeps_up_with(best):
                    best = found
                    break
            else:
                return best

    def _sharpest(self, best: Evidence, queue: list[Evidence]) -> Evidence:
        """A lone node or edge may act only by completing a larger motif from what lies around it.

        That motif then predicts the model better, and spoiling any part of it works as well.
        """
        if len(best.pattern.edges) > 1 or not best.broken:
            return best
        fit, needed = self.census.fit, self.census.fit(best.pattern) + _BETTER_FIT
        larger = [
            e.pattern for e in queue if e.sign == best.sign and e.pattern.contains(best.pattern)
        ]
        larger = [p for p in larger if fit(p) >= needed and self._bar(p) <= best.strength]
        for pattern in sorted(larger, key=lambda p: (-fit(p), p.size))[:2]:
            found = self._look_closer(pattern, best.sign)
            if found and found.broken and found.strength >= _KEPT_SHARE * best.strength:
                loss = best.sign * (best.broken.controlled.mean() - found.broken.controlled.mean())
                if loss <= 2 * _BETTER_FIT:
                    return found
        return best

    def _companions(self, leads: list[Lead]) -> list[tuple[Pattern, int]]:
        """What a look at the classes alone would have blamed."""
        rows: list[tuple[Pattern, int]] = []
        for lead in leads:
            taken = self._spared + [pattern for pattern, _ in rows]
            if (
                len(rows) < MAX_COMPANIONS
                and _sign(lead) * self.census.contrast(lead.pattern) >= _COMPANION_CONTRAST
                and not any(other.contains(lead.pattern) for other in taken)
                and self.census.overlap(lead.pattern, taken)[0] <= 0.5
            ):
                rows.append((lead.pattern, _sign(lead)))
        return rows


def _sign(lead: Lead) -> int:
    return 1 if lead.contrast >= 0 else -1
