"""A forward step that counts only some of the tokens."""

from collections.abc import Callable, Iterator

from torch import Tensor, nn

from .data import Batch


def forward_step(batches: Iterator[Batch], model: nn.Module) -> tuple[Tensor, Callable]:
    ### BEGIN SOLUTION: return the model's output, and a function that gives a loss, a count and a report
    inputs = next(batches)
    is_counted = inputs["loss_mask"].bool()
    output = model(inputs["tokens"], inputs["position_ids"], attention_mask=None, labels=inputs["labels"])

    def counted_loss(each_token: Tensor) -> tuple[Tensor, Tensor, dict]:
        total = each_token[is_counted].sum()
        count = is_counted.sum()
        return total, count, {"loss": total.item(), "tokens": count.item()}

    return output, counted_loss
    ### END SOLUTION
