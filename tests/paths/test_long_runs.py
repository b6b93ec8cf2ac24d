"""Checkpoints, chunks, and refusing what cannot fit."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
import torch
from torch_geometric.data import HeteroData

import gnnscope as gs
from gnnscope import memory
from gnnscope.paths import pairs, room
from gnnscope.paths.engines import chunks, footprint, traced, unrolled
from gnnscope.paths.graph import TypedGraph, read_schema
from gnnscope.paths.part import Part
from gnnscope.paths.scoring import Scorer
from gnnscope.paths.task import Task
from tests.paths import zoo
from tests.paths.planted import Reader, two_classes
from tests.paths.test_tasks import RATED, RATES, Recommender
from tests.paths.zoo import assert_same, strong

KILLED_RUN = """
import os, signal, sys
import gnnscope as gs
from gnnscope.paths import checkpoint, part
from tests.paths.test_long_runs import job

part._SECONDS_BETWEEN_TALLIES, write, writes = 0, checkpoint.Checkpoint.write, []

def write_until_killed(*args):
    write(*args)
    writes.append(1)
    if len(writes) == 40:
        os.kill(os.getpid(), signal.SIGKILL)

checkpoint.Checkpoint.write = write_until_killed
gs.PathExplainer(*job(), checkpoint=sys.argv[1]).search(2)
"""


def job(seed=0, graph_seed=0, glue="plain"):
    data = zoo.hetero_graph(seed=graph_seed)
    return strong(zoo.Stack(data, "author", depth=4, glue=glue), seed), data, "author"


def test_a_killed_run_resumes_where_it_stopped(tmp_path, monkeypatch):
    file, expected = tmp_path / "run.db", gs.PathExplainer(*job()).search(2)
    killed = subprocess.run([sys.executable, "-c", KILLED_RUN, file], cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL
    tally, computed = Part.tally, []

    def counting(part, states, *args):
        computed.extend(states)
        return tally(part, states, *args)

    monkeypatch.setattr(Part, "tally", counting)
    assert gs.PathExplainer(*job(), checkpoint=file).search(2) == expected
    assert len(computed) == expected.evaluations - 40


@pytest.mark.parametrize(
    "other", [job(seed=1), job(graph_seed=1), job(glue="residual"), (*job(), [0, 1])]
)
def test_a_checkpoint_of_another_run_is_refused(tmp_path, other):
    gs.PathExplainer(*job(), checkpoint=tmp_path / "run.db").rank()
    with pytest.raises(gs.InputError, match="another model, graph"):
        gs.PathExplainer(*other, checkpoint=tmp_path / "run.db")


def test_another_file_is_refused_and_left_whole(tmp_path):
    notes, database = tmp_path / "notes.txt", tmp_path / "other.db"
    notes.write_text("my notes, which are not a database")
    sqlite3.connect(database).execute("CREATE TABLE mine (a)").connection.close()
    for file in (notes, database):
        before = file.read_bytes()
        with pytest.raises(gs.InputError, match="checkpoint"):
            gs.PathExplainer(*job(), checkpoint=file)
        assert file.read_bytes() == before


@pytest.mark.parametrize("task", ["node", "edge"])
def test_the_unrolled_engine_works_in_chunks_where_that_saves_memory(task, monkeypatch):
    data = zoo.hetero_graph([RATES, RATED], nodes=3000, edges=4000)
    if task == "node":
        model, keywords = strong(zoo.Stack(data, "user", depth=2)), {"target": "user"}
    else:
        model = strong(Recommender(data.metadata()))
        keywords = {"target": RATES, "edge_label_index": data[RATES].edge_index}
    keywords["index"] = torch.randperm(3000, generator=torch.Generator().manual_seed(0))[:900]
    monkeypatch.setattr(footprint, "_WORTH_ESTIMATING", 1000)
    sizes = []
    model.register_forward_pre_hook(
        lambda _, args: sizes.append(len(args[0]["user"] if task == "edge" else args[0]["user"].x))
    )
    ex = gs.PathExplainer(model, data, engine="unrolled", memory="300kB", **keywords)
    cut = ex.exclude("UMU")
    assert max(sizes) <= 3001  # the scale model, where the self-check would take three copies
    assert max(sizes[-2:]) < 1500
    assert_same(cut, gs.PathExplainer(model, data, **keywords).exclude("UMU"))


@pytest.mark.parametrize("engine", ["traced", "unrolled"])
def test_work_that_cannot_fit_is_refused_with_the_estimate(engine, monkeypatch):
    data = zoo.hetero_graph(nodes=300, edges=3000)
    monkeypatch.setattr(footprint, "_WORTH_ESTIMATING", 1000)
    monkeypatch.setattr(traced, "WORTH_CHECKING", 100_000)
    for module in (room, unrolled):
        monkeypatch.setattr(module, "free_bytes", lambda device: 100_000)
    with pytest.raises(gs.RefusalError, match=r"needs about [\d.]+ GiB.*index="):
        gs.PathExplainer(strong(zoo.Stack(data, "author", depth=4)), data, "author", engine=engine)


@pytest.mark.parametrize(
    ("line", "top", "limit", "held"),
    [
        ("0::", "", "memory.max", "anon"),
        ("4:memory:", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_the_limit_of_a_job_above_this_process_counts(
    line, top, limit, held, tmp_path, monkeypatch
):
    (tmp_path / "own").write_text(f"3:cpuset:/\n{line}/job/step\n")
    for group, most in (("job", "5000"), ("job/step", "max")):
        folder = tmp_path / top / group
        folder.mkdir(parents=True)
        (folder / limit).write_text(f"{most}\n")
        (folder / "memory.stat").write_text(f"file 3000\n{held} 1200\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.free_bytes(None) == 3800


def test_a_check_against_a_full_pass_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(footprint, "_WORTH_ESTIMATING", 100)
    monkeypatch.setattr(room, "free_bytes", lambda device: 1000)
    with pytest.raises(gs.RefusalError, match=r"Gated, which has no rule, a check .* needs"):
        data = zoo.hetero_graph()
        gs.PathExplainer(zoo.Stack(data, "author", "own"), data, "author")


def test_a_split_into_very_many_chunks_is_given_up_at_once(monkeypatch):
    data, tried = zoo.plain_graph(nodes=20_000, edges=20_000), []
    graph, share = TypedGraph(data, read_schema([data])), chunks.Chunk.share
    whole = chunks.Chunk(graph, Task("node", "node"), torch.arange(20_000), 1)
    monkeypatch.setattr(chunks.Chunk, "share", lambda chunk: tried.append(1) or share(chunk))
    assert chunks.split(whole, 0.004) is None
    assert len(tried) < 10


def test_pairs_that_are_too_many_to_count_are_refused_before_any_cut(monkeypatch):
    monkeypatch.setattr(pairs, "_MAX_WORD_OPERATIONS", 1)
    monkeypatch.setattr(Scorer, "tally", lambda *_: pytest.fail("a cut was made"))
    ex = gs.PathExplainer(*job(), sparsity="pairs")
    for call in (ex.rank, ex.search, ex.edge_removal):
        with pytest.raises(gs.InputError, match="too slow"):
            call()


def fixed_job():
    """Made without random numbers, so that it is the same on any machine."""
    data = HeteroData(a={"x": torch.tensor([[1.0], [-2], [3]])}, b={"x": torch.zeros(2, 1)})
    out, back = ("a", "to", "b"), ("b", "to", "a")
    data[out].edge_index = torch.tensor([[0, 1, 2], [0, 1, 0]])
    data[back].edge_index = data[out].edge_index.flip(0)
    return Reader([(back, out)], two_classes), data, "a"


def test_a_checkpoint_of_format_1_opens_and_gains_checksums(tmp_path, monkeypatch):
    expected = gs.PathExplainer(*fixed_job()).rank()
    assert list(expected.to_frame()["fidelity"]) == [1 / 3, 1 / 3]
    file = shutil.copy(Path(__file__).with_name("checkpoint-format-1.db"), tmp_path)
    with closing(sqlite3.connect(file)) as db, db:
        assert db.execute("UPDATE cuts SET tally = replace(tally, '[2', '[1')").rowcount == 2
    assert gs.PathExplainer(*fixed_job(), checkpoint=file).rank() == expected
    monkeypatch.setattr(Scorer, "tally", lambda *_: pytest.fail("a stored cut was made again"))
    assert gs.PathExplainer(*fixed_job(), checkpoint=file).rank() == expected


def test_a_damaged_checkpoint_is_refused_or_recomputed(tmp_path):
    file, outcomes = tmp_path / "run.db", Counter()
    expected = gs.PathExplainer(*fixed_job(), checkpoint=file).rank()
    good = file.read_bytes()
    for place in [n for n, byte in enumerate(good) if byte][::5]:
        file.write_bytes(good[:place] + bytes([good[place] ^ 1 << place % 8]) + good[place + 1 :])
        try:
            outcomes[gs.PathExplainer(*fixed_job(), checkpoint=file).rank() == expected] += 1
        except gs.InputError:
            outcomes["refused"] += 1
    assert set(outcomes) == {True, "refused"}
