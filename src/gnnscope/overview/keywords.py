"""Refuses the keywords of `explain` that belong to the other explainer, or to none."""

import inspect
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Any

from gnnscope.errors import InputError, near_matches


def check_keywords(given: Iterable[str], data_kind: str, *takers: Callable[..., Any]) -> None:
    parameters = [p for taker in takers for p in inspect.signature(taker).parameters.values()]
    known = {"seed", "target", "title", *(p.name for p in parameters if p.default is not p.empty)}
    for name in given:
        if name not in known:
            is_typo = get_close_matches(name, known, cutoff=0.7)
            remedy = near_matches(name, is_typo) if is_typo else "Leave it out."
            raise InputError(f"{name}= does not apply to {data_kind}. {remedy}")
