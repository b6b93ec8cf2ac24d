"""Short names for cuts, and tables of means and standard deviations over seeds."""

import pandas as pd


def initials(text):
    """ "author-paper" becomes "AP"."""
    return "".join(word[0].upper() for word in text.split("-") if not word.startswith("["))


def by_cut(result):
    """A ranking's or a baseline's rows, named "APCPA", "1 PA" or "3 C", with their place."""
    frame = result.to_frame()
    if "path" in frame:
        names = frame["path"].map(initials)
    else:
        names = frame["layer"].astype(str) + " " + frame["component"].map(initials)
    return frame.set_index(names.rename("cut")).assign(place=range(1, len(frame) + 1))


def spread(values, scale=100, digits=1):
    values = pd.Series(list(values), dtype=float) * scale
    mean = f"{values.mean():.{digits}f}"
    return f"{mean} ± {values.std():.{digits}f}" if len(values) > 1 else mean


def listed(values):
    return ", ".join(map(str, values))


def show(title, frame):
    print(f"\n{title}\n{frame.astype(object).fillna('').to_string()}", flush=True)
