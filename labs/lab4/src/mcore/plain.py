"""The simplest forward step: the mean loss of every token."""

from collections.abc import Callable, Iterator

from torch import Tensor, nn

from .data import Batch


def forward_step(batches: Iterator[Batch], model: nn.Module) -> tuple[Tensor, Callable]:
    batch = next(batches)

    def mean_loss(losses: Tensor) -> tuple[Tensor, dict]:
        return losses.mean(), {"loss": losses.sum().item(), "tokens": losses.numel()}

    return model(batch["tokens"], batch["position_ids"], attention_mask=None, labels=batch["labels"]), mean_loss
