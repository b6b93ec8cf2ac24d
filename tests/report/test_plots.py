import io
import warnings
from dataclasses import replace

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text

import gnnscope as gs
from gnnscope import InputError
from gnnscope.graphs.results import Sketch
from gnnscope.report import fonts, plot_schema, plot_tree
from gnnscope.shares import percent
from tests.report import examples

pytestmark = pytest.mark.filterwarnings(f"ignore:{fonts.NO_FONT}|Glyph")


@pytest.fixture(autouse=True)
def figures_are_closed():
    mpl.use("agg")
    yield
    pyplot.close("all")


def texts(ax):
    ax.figure.savefig(io.BytesIO(), format="png")
    return [found.get_text() for found in ax.findobj(Text) if found.get_visible()]


@pytest.mark.parametrize("kind", examples.KINDS)
def test_every_result_draws_on_its_own_figure_or_on_given_axes(kind):
    result, settings = examples.every_kind_of_result()[kind], dict(mpl.rcParams)
    ax = result.plot()
    assert pyplot.get_fignums() == [ax.figure.number]
    assert ax.lines or ax.patches
    assert any(texts(ax))

    left, right = Figure((7, 3)).subplots(1, 2)
    assert result.plot(ax=left) is left
    assert any(texts(left))
    assert left.figure.axes == [left, right] and not right.has_data()
    assert len(pyplot.get_fignums()) == 1
    assert dict(mpl.rcParams) == settings


def test_bars_show_the_share_of_predictions_changed():
    ranking = examples.path_explainer().rank()
    ax, fidelity = ranking.plot(), ranking.to_frame().set_index("path")["fidelity"]
    drawn = zip(ax.get_yticklabels(), ax.patches, strict=True)
    shown = {label.get_text().split()[0]: bar.get_width() for label, bar in drawn}
    assert list(shown) == [*fidelity.index[:10], "author-paper"]
    assert shown == pytest.approx((1 - fidelity[list(shown)]).to_dict())


def test_small_axes_show_fewer_bars_and_say_so():
    ax = examples.path_explainer().rank().plot(Figure((4, 2.4)).subplots())
    assert len(ax.patches) < 8
    assert f"{len(ax.patches)} of 16" in ax.get_xlabel()


def test_the_tree_hangs_each_path_from_its_prefix():
    ranking = examples.path_explainer().rank()
    labels = [t for t in plot_tree(ranking).texts if t.get_horizontalalignment() == "left"]
    shares = [t.get_text() for t in pyplot.gca().texts if t.get_horizontalalignment() == "right"]
    indents, route, read = sorted({t.get_position()[0] for t in labels}), [], {}
    for label, share in zip(labels, shares, strict=True):
        route[indents.index(label.get_position()[0]) :] = [label.get_text().split()[0]]
        read["-".join(route)] = share.removeprefix("reference: ")
    rows = ranking.to_frame().set_index("path")["fidelity"]
    assert read == {"author": "", **{path: percent(1 - f) for path, f in rows.items()}}


def test_the_schema_shows_each_type_and_each_pair_of_relations():
    ax = plot_schema(examples.path_explainer().rank())
    assert {"author\n96", "paper\n192", "term\n60", "conference\n8"} <= set(texts(ax))
    assert len(ax.patches) == 3


def test_names_are_not_read_as_mathematics():
    for draw in (plot_tree, plot_schema, type(examples.path_report().ranking).plot):
        ax = draw(examples.path_report().ranking)
        named = [t for t in ax.findobj(Text) if "$" in t.get_text()]
        assert any(examples.DOLLARS in found for found in texts(ax))
        assert not any(t.get_parse_math() for t in named)
    legend = examples.every_kind_of_result()["Comparison"].plot().get_legend()
    assert [t.get_text() for t in legend.get_texts()] == ["_first", examples.DOLLARS]


@pytest.mark.parametrize("kind", ["Prototypes", "Motifs", "Ranking", "LocalSets"])
def test_chinese_finds_a_font(kind):
    if not all(map(fonts.family_for, examples.CHINESE)):
        pytest.skip("no installed font has Chinese")
    result = examples.every_kind_of_result()[kind]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert any(examples.CHINESE in found for found in texts(result.plot()))


def test_a_letter_that_no_font_has_gets_a_remedy():
    with pytest.warns(UserWarning, match="Install one"):
        fonts.literal("\U0010fff0")


def test_among_many_types_that_of_a_motif_is_in_the_legend():
    explainer = gs.GraphExplainer(examples.count_of_type_zero, examples.typed_trees())
    kinds = np.append(np.repeat(np.arange(1, 40), 2), 0)
    example = Sketch(kinds, np.zeros((0, 2), int), np.zeros(0, int), marked_nodes=(78,))
    motifs = explainer.motifs(1)
    legend = replace(motifs.legend, node_names=tuple(map(str, range(40))))
    ax = replace(motifs, examples=[example] * len(motifs), legend=legend).plot()
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert (names[0], names[20:]) == ("node type 0", ["other types"])


def test_molecules_are_drawn_by_rdkit():
    prototypes = examples.molecule_report().prototypes["1"]
    images = prototypes.plot().images
    assert len(images) == len(prototypes) == 6
    assert all(image.get_array()[..., 3].any() for image in images)


def test_an_array_of_axes_is_refused():
    with pytest.raises(InputError, match="one Matplotlib Axes"):
        examples.path_report().plot(Figure().subplots(2))
