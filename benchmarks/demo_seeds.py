"""Whether the demo finds its planted path on every seed of the data and the model."""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from gnnscope.demo.datasets import PLANTED_PATH
from gnnscope.demo.run import Demo


def main():
    arguments = ArgumentParser(description=__doc__)
    arguments.add_argument("seeds", nargs="*", type=int, default=range(10))
    print("seed  accuracy  planted path changes  next full-length path changes")
    for seed in arguments.parse_args().seeds:
        with TemporaryDirectory() as cache:
            ranking = Demo(Path(cache), seed=seed, progress=False).academic().ranking
        changed = 1 - ranking.to_frame().query("length == 4").set_index("path")["fidelity"]
        planted, others = changed[PLANTED_PATH], changed.drop(PLANTED_PATH).max()
        print(
            f"{seed:4}  {ranking.run['accuracy']:8.0%}  {planted:20.0%}  {others:29.0%}", flush=True
        )


if __name__ == "__main__":
    main()
