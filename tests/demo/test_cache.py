import torch

from gnnscope.demo import datasets, training
from gnnscope.demo.cache import trained

GRAPHS = datasets.wheel_tree(5)


def weights(folder, calls, graphs=GRAPHS, **recipe):
    def train(model, graphs, epochs=2, progress=False):
        calls.append(epochs)
        return training.train_graph_classifier(model, graphs, epochs)

    return trained(training.new_gcn(graphs), graphs, train, folder, **recipe).state_dict()


def test_a_model_is_trained_once_for_each_dataset_and_recipe(tmp_path):
    calls, state = [], torch.get_rng_state()
    first = weights(tmp_path, calls)
    torch.testing.assert_close(weights(tmp_path, calls, progress=True), first, rtol=0, atol=0)
    assert calls == [2]
    weights(tmp_path, calls, epochs=3)
    weights(tmp_path, calls, datasets.wheel_tree(5, seed=1))
    assert calls == [2, 3, 2] and torch.equal(torch.get_rng_state(), state)


def test_a_damaged_or_unwritable_cache_costs_only_the_training(tmp_path, capsys):
    first = weights(tmp_path, [])
    (file,) = tmp_path.glob("models/*")
    for damaged in (b"", b"not weights", file.read_bytes()[:2000]):
        file.write_bytes(damaged)
        torch.testing.assert_close(weights(tmp_path, []), first)
    torch.testing.assert_close(weights(file, []), first)
    assert "not cached" in capsys.readouterr().err
