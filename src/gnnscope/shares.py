"""Shares as text, alike in the sentences of results and of reports."""

import math


def percent(share: float | None) -> str:
    """A share in whole points, but never 0% for some, nor 100% for nearly all."""
    if share is None or math.isnan(share):
        return "n/a"
    points = 100 * share
    if 0 < abs(points) < 0.05:
        return "<0.1%"
    if 99.95 <= points < 100:
        return ">99.9%"
    return f"{points:.1f}%" if 0 < abs(points) < 9.95 or 99 < points < 100 else f"{points:.0f}%"
