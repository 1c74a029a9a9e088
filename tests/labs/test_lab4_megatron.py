"""The lesson on Megatron runs on a CPU, and its checks accept other right answers and name likely mistakes."""

import sys
from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from lab_sources import import_from_lab
from support import copy_of_course

pytestmark = [
    pytest.mark.slow,
    pytest.mark.thorough,
    pytest.mark.skipif(not find_spec("megatron"), reason="megatron-core is not installed"),
]


@pytest.fixture(scope="module")
def check():
    yield import_from_lab("lab4", "src.checks.mcore")
    # The lesson hides these from Megatron, but other tests may need them.
    for name in ("transformer_engine", "apex"):
        if name in sys.modules and sys.modules[name] is None:
            del sys.modules[name]


def by_walking(stored, order, context, number, stride=0, extra=1):
    skip = number * (context + stride)
    tokens = []
    for document in order:
        length = int(stored.sequence_lengths[document])
        if skip < length and len(tokens) < context + extra:
            tokens += stored.get(document, offset=skip).tolist()
        skip = max(0, skip - length)
    return tokens[: context + extra]


def token_by_token(stored, order, context, number):
    places = [(document, offset) for document in order for offset in range(stored.sequence_lengths[document])]
    return np.array([stored[document][offset] for document, offset in places[number * context :][: context + 1]])


def reading_everything(stored, order, context, number):
    return np.concatenate([stored[document] for document in order])[number * context :][: context + 1]


def unshuffled(stored, order, context, number):
    return by_walking(stored, sorted(order), context, number)


def by_layer(config, t, p, stage, split_norms=False, copies=lambda stage, p: stage in (0, p - 1)):
    width = config.width
    columns = sum((width + 1) * outputs / t for outputs in (3 * width, 4 * width))
    rows = sum((inputs / t + 1) * width for inputs in (width, 4 * width))
    norm = 2 * width / (t if split_norms else 1)
    ends = (stage == 0) * config.context * width + (stage == p - 1) * norm
    return config.layers / p * (columns + rows + 2 * norm) + ends + copies(stage, p) * config.vocabulary * width / t


def from_our_model(config, t, p, stage):
    model = import_from_lab("lab4", "src.gpt").build(config, "meta")
    count = 0
    for name, each in model.blocks[: config.layers // p].named_parameters():
        is_whole = "norm" in name or name.endswith(("out.bias", "down.bias"))
        count += each.numel() // (1 if is_whole else t)
    first = {model.tokens.weight: t, model.positions.weight: 1} if stage == 0 else {}
    last = {model.tokens.weight: t, model.norm.weight: 1, model.norm.bias: 1} if stage == p - 1 else {}
    return count + sum(each.numel() // parts for each, parts in (first | last).items())


def weighted(mask, losses, count=lambda mask: mask.sum().int(), loss=lambda losses, mask: (losses * mask).sum()):
    total = loss(losses, mask)
    return total, count(mask), {"loss": total.detach(), "tokens": count(mask)}


def with_partial(batches, model, **options):
    batch = next(batches)
    output = model(batch["tokens"], batch["position_ids"], None, labels=batch["labels"])
    return output, partial(weighted, batch["loss_mask"], **options)


def with_plain_numbers(batches, model):
    batch = next(batches)
    mask = batch["loss_mask"].flatten()

    def loss(losses):
        total = torch.dot(losses.flatten(), mask)
        return total, int(mask.sum()), {"loss": total.item(), "tokens": mask.sum().item(), "more": 1}

    return model(
        labels=batch["labels"], input_ids=batch["tokens"], position_ids=batch["position_ids"], attention_mask=None
    ), loss


def summing_too_early(batches, model):
    output, loss = with_partial(batches, model)
    return output.sum(), loss


def gradient_of_every_token(losses, mask):
    return losses.sum() - (losses * (1 - mask)).sum().detach()


def by_building(config, t, p, stage):
    shapes = import_from_lab("lab4", "src.mcore.model").shapes_on(stage * t, config, t, p)
    return sum(shape.numel() for shape in shapes.values())


RIGHT = [
    ("sample", by_walking),
    ("sample", token_by_token),
    ("weights", by_layer),
    ("weights", from_our_model),
    ("forward_step", with_partial),
    ("forward_step", with_plain_numbers),
]
WRONG = [
    ("sample", partial(by_walking, stride=1), "one token late"),
    ("sample", partial(by_walking, extra=0), "lacks its last label"),
    ("sample", unshuffled, "first document of `order`"),
    ("sample", reading_everything, "Read only"),
    ("weights", partial(by_layer, split_norms=True), "holds the norms whole"),
    ("weights", partial(by_layer, copies=lambda stage, p: stage == 0), "its own copy"),
    ("weights", partial(by_layer, copies=lambda stage, p: (stage == 0) + (stage == p - 1)), "only once"),
    ("weights", by_building, "Work it out"),
    ("forward_step", partial(with_partial, loss=lambda losses, mask: losses.sum()), "whose mask is 0"),
    ("forward_step", partial(with_partial, loss=lambda losses, mask: losses[mask > 0].mean()), "Megatron divides"),
    ("forward_step", partial(with_partial, loss=gradient_of_every_token), "its gradient is not"),
    ("forward_step", partial(with_partial, count=torch.sum), "integer type"),
    ("forward_step", partial(with_partial, count=torch.numel), "Count only"),
    ("forward_step", summing_too_early, "output as it is"),
]


@pytest.mark.parametrize(("name", "answer"), RIGHT)
def test_a_right_answer_passes(check, name, answer):
    getattr(check, name)(answer)


@pytest.mark.parametrize(("name", "answer", "message"), WRONG, ids=[message for _, _, message in WRONG])
def test_a_mistake_is_named(check, name, answer, message):
    with pytest.raises(AssertionError, match=message):
        getattr(check, name)(answer)


def test_the_worked_example_does_not_pass_for_the_exercise(check):
    with pytest.raises(AssertionError, match="three values"):
        check.forward_step(import_from_lab("lab4", "src.mcore.plain").forward_step)


def test_the_lesson_runs_on_a_cpu(tmp_path):
    book = copy_of_course(tmp_path)
    book("run", "lab4/07_megatron", "--tier", "cpu")
    assert [(each["status"], each["warnings"]) for each in book.report()["lessons"]] == [("reduced", [])]
