import pytest
import torch

from gnnscope.demo import datasets, training
from gnnscope.demo.hetero_models import HGT, ResidualGAT, ResidualSAGE
from gnnscope.demo.training.trimming import trimmed_scores
from gnnscope.demo.training.words import sparse_if_words, word_dropout


@pytest.fixture(scope="module")
def data():
    data = datasets.academic(conferences=8)
    with training.seeded(0):
        data["paper"].x = (torch.rand(data["paper"].num_nodes, 50) < 0.05).float()
    return data


@pytest.mark.parametrize("kind", [HGT, ResidualSAGE, ResidualGAT])
@pytest.mark.parametrize("authors", [[5], [4, 9, 30, 95]])
def test_a_trimmed_pass_has_the_scores_and_gradients_of_the_whole_one(data, kind, authors):
    model = training.new_node_classifier(data, "author", kind).double()
    x_dict = {t: x.double() for t, x in data.x_dict.items()}
    mask = torch.isin(torch.arange(data["author"].num_nodes), torch.tensor(authors))
    sparse = {t: sparse_if_words(x) for t, x in x_dict.items()}

    def with_gradients(scores):
        weights = list(model.parameters())
        return scores, torch.autograd.grad(scores.square().sum(), weights, materialize_grads=True)

    trimmed = with_gradients(trimmed_scores(model, sparse, data.edge_index_dict, mask))
    whole = with_gradients(model(x_dict, data.edge_index_dict)[mask])
    torch.testing.assert_close(trimmed, whole, rtol=1e-9, atol=1e-13)


def test_word_dropout_thins_only_bags_of_words(data):
    words, dense = data["paper"].x, data["term"].x
    with training.seeded(0):
        thinned = word_dropout(sparse_if_words(words), 0.75).to_dense()
        assert torch.equal(word_dropout(sparse_if_words(dense), 0.75), dense)
    assert set(thinned[words == 1].tolist()) == {0, 4} and not thinned[words == 0].any()
    assert thinned.sum() / words.sum() == pytest.approx(1, abs=0.2)


def test_looking_at_the_model_between_epochs_leaves_the_training_as_it_was(data):
    recipe, seen = {"epochs": 3, "drop_words": 0.5, "dropout": 0.2}, []
    plain, watched = (training.new_node_classifier(data, "author") for _ in range(2))

    def look(epoch):
        seen.append(epoch)
        watched.eval()(data.x_dict, data.edge_index_dict)

    training.train_node_classifier(plain, data, **recipe)
    training.train_node_classifier(watched, data, after_epoch=look, **recipe)
    assert seen == [1, 2, 3]
    torch.testing.assert_close(watched.state_dict(), plain.state_dict())
