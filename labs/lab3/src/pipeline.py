"""Exercise: one stage's share of a training step."""

from torch import Tensor

from .gpt import cross_entropy
from .stages import Link, Order, Stage


def run(
    stage: Stage,
    order: Order,
    inputs: tuple[Tensor, ...],  # tokens, for each micro-batch
    targets: tuple[Tensor, ...],
    activations: Link,  # from the stage before, and to the stage after
    gradients: Link,  # from the stage after, and to the stage before
) -> None:
    """Leave in the stage the gradient of the mean loss over all micro-batches."""
    ### BEGIN SOLUTION: make the passes in the order given
    kept = {}
    for kind, m in order:
        if kind == "F":
            x = inputs[m] if stage.is_first else activations.receive().requires_grad_()
            y = stage(x)
            if stage.is_last:
                y = cross_entropy(y, targets[m]) / len(targets)
            else:
                activations.send(y)
            kept[m] = x, y
        else:
            x, y = kept.pop(m)
            y.backward(None if stage.is_last else gradients.receive())
            if not stage.is_first:
                gradients.send(x.grad)
    ### END SOLUTION
