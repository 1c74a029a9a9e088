"""Train our GPT with Megatron-Core, and profile the last step: torchrun -m src.mcore.train SIZE plain|masked."""

import importlib
import sys
import warnings
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
from megatron.core import parallel_state
from megatron.core.distributed import DistributedDataParallel, DistributedDataParallelConfig, finalize_model_grads
from megatron.core.optimizer import OptimizerConfig, get_megatron_optimizer
from megatron.core.pipeline_parallel import get_forward_backward_func
from megatron.core.process_groups_config import ProcessGroupCollection
from megatron.core.tensor_parallel import model_parallel_cuda_manual_seed
from torch import Tensor

import labkit

from .. import gpt
from ..checks.common import error
from ..job import SIZES, report
from . import data, reference
from .model import build
from .plan import LEARNING_RATE, MICRO_BATCH, MICRO_BATCHES, STEPS, P, T

# We record only one cycle.
warnings.filterwarnings("ignore", message=".*Profiler clears events")


def step(batches: Iterator[data.Batch]) -> list[dict]:
    model.zero_grad_buffer()
    optimizer.zero_grad()
    run_schedule = get_forward_backward_func()  # 1F1B, since there are several stages
    logged = run_schedule(
        forward_step_func=forward_step,
        data_iterator=batches,
        model=model,
        num_microbatches=MICRO_BATCHES,
        micro_batch_size=MICRO_BATCH,
        seq_length=config.context,
    )
    optimizer.step()
    return logged  # on the last stage, a report for each micro-batch


def profiled_step(batches: Iterator[data.Batch]) -> list[dict]:
    with torch.profiler.profile(record_shapes=True) as profiler:
        meet()  # the ranks start together, so that their timelines line up
        with torch.profiler.record_function("step"):
            logged = step(batches)
            torch.cuda.synchronize()
    Path("reports").mkdir(exist_ok=True)
    profiler.export_chrome_trace(f"reports/megatron.trace{dist.get_rank()}.json")
    return logged


def meet() -> None:
    dist.barrier(device_ids=[device.index])
    torch.cuda.synchronize()


def mean_loss(logged: list[dict]) -> float | None:
    if not logged:
        return None
    return sum(float(each["loss"]) for each in logged) / sum(float(each["tokens"]) for each in logged)


def train_our_own(steps: int) -> tuple[dict[str, Tensor], list[float]]:
    """Give Megatron our GPT's first weights, and train ours. Return this rank's first gradients, and the losses."""
    ours = gpt.build(config, device)
    cut = partial(
        reference.part_of,
        heads=config.heads,
        first_block=groups.pp.rank() * config.layers // P,
        place=groups.tp.rank(),
        t=T,
    )
    with torch.no_grad():
        for name, each in part.named_parameters():
            each.copy_(cut(dict(ours.named_parameters()), name))

    batches = data.micro_batches(dataset, MICRO_BATCH, device)
    losses = [reference.backward(ours, batches, MICRO_BATCHES)]
    whole = {name: each.grad for name, each in ours.named_parameters()}
    gradients = {name: cut(whole, name).clone() for name, _ in part.named_parameters()}
    adam = torch.optim.AdamW(ours.parameters(), LEARNING_RATE, weight_decay=0.0)
    while len(losses) < steps:
        adam.step()
        losses.append(reference.backward(ours, batches, MICRO_BATCHES))
    return gradients, losses


config = SIZES[sys.argv[1]]
is_masked = sys.argv[2] == "masked"
forward_step = importlib.import_module(f"{__package__}.{sys.argv[2]}").forward_step
dataset = data.samples(data.PREFIX, config.context, mask_ends=is_masked)

device = torch.device(labkit.rank_device())
torch.cuda.set_device(device)
# With no device_id, NCCL connects a group only at its first use. Megatron makes many that this job never uses.
dist.init_process_group("nccl", timeout=timedelta(minutes=2))

# BEGIN SNIPPET set_up
parallel_state.initialize_model_parallel(T, P, create_gloo_process_groups=False, distributed_timeout_minutes=2)
groups = ProcessGroupCollection.use_mpu_process_groups()
model_parallel_cuda_manual_seed(0)  # ranks that split a layer need random numbers of their own

part = build(config, groups, calculate_per_token_loss=is_masked, finalize_model_grads_func=finalize_model_grads)
part.to(device)
model = DistributedDataParallel(part.config, DistributedDataParallelConfig(), part)
options = OptimizerConfig(optimizer="adam", lr=LEARNING_RATE, weight_decay=0.0, clip_grad=0.0)
optimizer = get_megatron_optimizer(options, [model], use_gloo_process_groups=False)
# END SNIPPET

# Every rank needs our first gradient, but one curve of our loss is enough.
expected, our_losses = train_our_own(STEPS if dist.get_rank() == T * P - 1 else 1)
torch.cuda.empty_cache()

batches = data.micro_batches(dataset, MICRO_BATCH, device)
losses = [mean_loss(step(batches))]
errors = {name: error(each.main_grad, expected[name]) for name, each in part.named_parameters()}
losses += [mean_loss(step(batches)) for _ in range(STEPS - 2)]
losses.append(mean_loss(profiled_step(batches)))

report("megatron", {"losses": losses, "our_losses": our_losses, "errors": errors})
meet()
dist.destroy_process_group()
