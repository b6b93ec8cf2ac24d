"""The commands and their options."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import gnnscope
from gnnscope.cli import script
from gnnscope.cli.options import keywords_from
from gnnscope.cli.scheduler import connected, send_own_code
from gnnscope.errors import InputError
from gnnscope.storage import check_output, is_page, load, load_to_draw
from gnnscope.storage.files import check_destination

app = typer.Typer(
    help=gnnscope.__doc__,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _text(help: str, metavar: str = "TEXT") -> Any:
    return typer.Option(help=help, metavar=metavar)


def _count(help: str, *names: str) -> Any:
    return typer.Option(*names, help=help, min=1, metavar="N")


Outputs = Annotated[
    list[Path] | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="A page (.html) or the data (.json). Repeat for both.",
    ),
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print nothing but errors.")]
Text = str | None
Count = int | None


class RealSet(StrEnum):
    mutag = "mutag"
    dblp = "dblp"
    imdb = "imdb"


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    if version or context.invoked_subcommand is None:
        print(f"gnnscope {gnnscope.__version__}" if version else context.get_help())
        raise typer.Exit


@app.command()
def explain(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="FILE.py:FUNCTION")],
    output: Outputs = None,
    target: Annotated[
        Text,
        _text("A node type, an edge type (user,rates,movie), 'graph', or the classes to explain."),
    ] = None,
    index: Annotated[Text, _text("What to explain: a mask's name (test_mask), or 3,17,42.")] = None,
    mode: Annotated[
        Text,
        _text("The task, such as regression or binary_classification."),
    ] = None,
    return_type: Annotated[Text, _text("raw, probs, log_probs or labels.")] = None,
    class_names: Annotated[Text, _text("A name for each class.", "A,B")] = None,
    node_names: Annotated[Text, _text("A name for each node type, or type=name.", "A,B")] = None,
    edge_names: Annotated[
        Text, _text("A name for each edge type, or relation=name.", "A,B")
    ] = None,
    atoms: Annotated[Text, _text("Graphs: the element of each node type.", "C,N,O")] = None,
    bonds: Annotated[Text, _text("Graphs: the bond of each edge type.", "single,double")] = None,
    n: Annotated[Count, _count("Graphs: prototypes for each class (50).", "--n", "-n")] = None,
    method: Annotated[Text, _text("Graphs: the generator, auto or graphex.")] = None,
    max_queries: Annotated[Count, _count("Graphs: model queries for each search.")] = None,
    relation_names: Annotated[Text, _text("Paths: a name for each edge_type.", "A,B")] = None,
    engine: Annotated[Text, _text("Paths: auto, traced or unrolled.")] = None,
    depth: Annotated[Count, _count("Paths: the hops that the model sees.")] = None,
    top: Annotated[Count, _count("Paths: rank only the strongest N.")] = None,
    max_paths: Annotated[Count, _count("Paths: the most paths in a set (3).")] = None,
    min_sparsity: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, metavar="X", help="Paths: the share of walks a set leaves (0.5)."
        ),
    ] = None,
    budget: Annotated[Count, _count("Paths: the most sets to try.")] = None,
    checkpoint: Annotated[Text, _text("Paths: where a stopped run resumes from.", "FILE")] = None,
    scheduler: Annotated[Text, _text("Spread the work over a Dask cluster.", "ADDRESS")] = None,
    title: Annotated[Text, _text("The heading of the page.")] = None,
    seed: Annotated[Count, typer.Option(min=0, metavar="N", help="The random seed (0).")] = None,
    quiet: Quiet = False,
) -> None:
    """Explain your model, and write report.html.

    FUNCTION returns (model, data), or (model, data, keywords) with any keyword of
    gnnscope.explain. In place of a file you can name a module: package.module:function.
    """
    files = _check(output or [Path("report.html")])
    options = {name: value for name, value in context.params.items() if name in KEYWORD_OPTIONS}
    if checkpoint is not None:
        options["checkpoint"] = _check_checkpoint(checkpoint, files)
    with connected(scheduler) as client:
        model, data, from_script = script.call(source)
        if client is not None:
            send_own_code(client, quiet)
        from gnnscope.overview.inputs import read_data

        data = read_data(data, target or from_script.get("target"))
        keywords = keywords_from(options | {"client": client}, data, from_script)
        keywords.setdefault("progress", not quiet)
        result = gnnscope.explain(model, data, **keywords)
    _deliver(result, files, quiet)


@app.command()
def report(
    file: Annotated[Path, typer.Argument(metavar="RESULT.json")],
    output: Outputs = None,
    quiet: Quiet = False,
) -> None:
    """Draw a saved result as a page, without the model.

    The page is written beside RESULT.json unless -o names another place.
    """
    files = _check(output or [])
    result = (load_to_draw if all(map(is_page, files)) else load)(file)
    _deliver(result, files or _check([file.with_suffix(".html")]), quiet)


@app.command()
def demo(
    dataset: Annotated[RealSet | None, typer.Argument(metavar="[mutag|dblp|imdb]")] = None,
    output: Outputs = None,
    data_root: Annotated[
        Path | None, _text("A folder that holds TU/MUTAG, DBLP or IMDB. It is only read.", "DIR")
    ] = None,
    cache: Annotated[
        Path | None, _text("Where models and downloads are kept (~/.cache/gnnscope).", "DIR")
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, metavar="N", help="For data, models and samples.")
    ] = 0,
    quiet: Quiet = False,
) -> None:
    """Train small models, and explain them.

    With no dataset named, the data is generated and nothing is downloaded.
    """
    if data_root is not None and dataset is None:
        raise InputError("--data-root goes with a real dataset: mutag, dblp or imdb.")
    files = _check(output or [Path(f"gnnscope-demo{f'-{dataset}' if dataset else ''}.html")])
    from gnnscope.demo.cache import default_folder
    from gnnscope.demo.run import Demo

    demos = Demo(cache or default_folder(), data_root, seed, progress=not quiet)
    _deliver(getattr(demos, dataset or "generated")(), files, quiet)


KEYWORD_OPTIONS = set(explain.__annotations__) - {
    "context",
    "source",
    "output",
    "scheduler",
    "quiet",
    "return",
}


def _check(files: list[Path]) -> list[Path]:
    """Absolute, because the user's script may change the working directory."""
    for file in files:
        check_output(file)
    return [file.expanduser().absolute() for file in files]


def _check_checkpoint(checkpoint: str, outputs: list[Path]) -> Path:
    file = check_destination(checkpoint)
    if file in map(check_destination, outputs):
        raise InputError(f"{checkpoint} cannot be both the checkpoint and an output.")
    return file


def _deliver(result: Any, files: list[Path], quiet: bool) -> None:
    """Whatever fails, keep as much of the work as can be: the data first, then every other file."""
    failures = {}
    for file in sorted(files, key=is_page):
        try:
            result.save(file)
        except OSError as error:
            failures[file] = f"Cannot write {file}: {error.strerror}."
        except InputError as error:
            failures[file] = str(error)
    if not quiet:
        written = [str(file) for file in files if file not in failures]
        print(repr(result) + (f"\n\nWrote {' and '.join(written)}" if written else ""))
    if failures:
        raise InputError(" ".join(failures.values()))
