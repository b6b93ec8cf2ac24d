"""Random hand-written models against literal trees of messages: each is exact, or refused."""

import warnings
from argparse import ArgumentParser
from collections import Counter

from tests.paths.engines.programs import check

if __name__ == "__main__":
    arguments = ArgumentParser(description=__doc__)
    arguments.add_argument("--seeds", type=int, nargs=2, default=[0, 2000], metavar=("FROM", "TO"))
    arguments.add_argument("--engine", default="auto")
    arguments.add_argument("--verbose", action="store_true", help="print each refusal")
    options, outcomes = arguments.parse_args(), Counter()
    warnings.simplefilter("ignore")
    for seed in range(*options.seeds):
        try:
            outcome = check(seed, options.engine)
        except AssertionError as error:
            outcome = f"WRONG:\n{error}"
        outcomes[outcome.partition(":")[0]] += 1
        if outcome.startswith("WRONG") or (options.verbose and ":" in outcome):
            print(seed, outcome, flush=True)
    print(dict(outcomes))
    raise SystemExit(outcomes["WRONG"] > 0)
