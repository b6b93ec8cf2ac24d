import pytest
from hypothesis import given
from hypothesis import strategies as st

import gnnscope as gs
from gnnscope.paths.metapath import Schema
from tests.paths import zoo

DBLP = Schema(["author", "paper", "term", "conference"], zoo.DBLP)
TANGLED = Schema(["author", "paper"], zoo.TANGLED)


def read(schema, given):
    return [schema.edge_types(path) for path in schema.parse_all(given, ["author"])]


@pytest.mark.parametrize(
    "spelling",
    [
        "author-paper-conference",
        "author-[to]-paper-conference",
        "APC",
        " apc ",
        (zoo.AP, zoo.PC),
        [list(zoo.AP), list(zoo.PC)],
        gs.MetaPath((zoo.AP, zoo.PC)),
    ],
)
def test_every_spelling_alone_or_in_a_list(spelling):
    assert read(DBLP, spelling) == read(DBLP, [spelling]) == [(zoo.AP, zoo.PC)]


def test_three_texts_are_three_paths_and_not_an_edge_type():
    assert len(read(DBLP, ("APA", "APC", "APT"))) == 3
    assert read(DBLP, zoo.AP) == [(zoo.AP,)]


@pytest.mark.parametrize(
    ("schema", "path", "message"),
    [
        (DBLP, "author-paper-conferense", "Unknown path.*Did you mean 'author-paper-conference'"),
        (DBLP, "paper-author", "starts at 'author'"),
        (DBLP, "author", "Unknown path"),
        (DBLP, "", "Unknown path"),
        (DBLP, [(zoo.PC, zoo.AP)], "must enter 'author'"),
        (DBLP, [(("paper", "by", "author"),)], "Unknown edge type.*'paper', 'to', 'author'"),
        (DBLP, [3], "not a meta-path"),
        (TANGLED, "author-paper", r"ambiguous.*author-\[to\]-paper.*author-\[reviewed_by\]-paper"),
        (TANGLED, "APP", "ambiguous"),
    ],
)
def test_a_bad_path_names_its_fault(schema, path, message):
    with pytest.raises(gs.InputError, match=message):
        read(schema, path)


names = st.sampled_from(["a", "ab", "x-ray", "field of study", "论文"])


@given(st.lists(st.tuples(names, names, names), min_size=1, unique=True), st.data())
def test_a_paths_text_reads_back_as_that_path(relations, data):
    schema = Schema({end for r in relations for end in r[::2]}, relations)
    path = [0]
    while len(path) < 4 and (onward := schema.into[schema.sender(path[-1])]):
        path.append(data.draw(st.sampled_from(onward)))
    metapath = schema.metapath(tuple(path))
    for text in (str(metapath), str(gs.MetaPath(metapath.edge_types))):
        assert schema.parse(text, [relations[0][2]]) == tuple(path)
