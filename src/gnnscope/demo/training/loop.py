"""The training loop. It leaves the caller's random state alone."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from gnnscope.progress import progress_bar


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def fit(
    model: nn.Module,
    epoch_losses: Callable[[], Iterable[Tensor]],
    rate: float,
    epochs: int,
    seed: int,
    progress: bool,
    after_epoch: Callable[[int], object] | None = None,
) -> nn.Module:
    """Take a step on each loss of each epoch, and return `model` in eval mode."""
    optimizer = torch.optim.Adam(model.parameters(), rate, foreach=True)
    # A falling rate lets the last epochs settle, so that no seed ends on a spike of the loss.
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda epoch: min(1.0, 3 * (1 - epoch / max(epochs, 1)))
    )
    title = f"Training {type(model).__name__}"
    with seeded(seed), torch.enable_grad(), progress_bar(title, epochs, "epochs", progress) as bar:
        for epoch in range(epochs):
            model.train()
            for loss in epoch_losses():
                loss.backward()
                nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
                optimizer.step()
                optimizer.zero_grad()
            schedule.step()
            bar.update()
            if after_epoch is not None:
                after_epoch(epoch + 1)
    return model.eval()
