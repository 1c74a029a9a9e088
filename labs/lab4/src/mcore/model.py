"""Our GPT's shape, in Megatron's terms."""

from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from megatron.core import parallel_state
from megatron.core.models.gpt import GPTModel
from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
from megatron.core.process_groups_config import ProcessGroupCollection
from megatron.core.transformer import TransformerConfig
from torch.nn import functional
from torch.testing._internal.distributed.fake_pg import FakeStore

from .. import gpt


def build(config: gpt.Config, groups: ProcessGroupCollection, **options: Any) -> GPTModel:
    """Make this rank's part of the model."""
    described = TransformerConfig(
        num_layers=config.layers,
        hidden_size=config.width,
        ffn_hidden_size=4 * config.width,
        num_attention_heads=config.heads,
        activation_func=partial(functional.gelu, approximate="tanh"),
        hidden_dropout=0.0,  # both are 0.1 unless you say so
        attention_dropout=0.0,
        tensor_model_parallel_size=groups.tp.size(),
        pipeline_model_parallel_size=groups.pp.size(),
        pipeline_dtype=torch.float32,  # of what the stages send
        cuda_graph_scope=[],  # its default gives a warning
        **options,
    )
    return GPTModel(
        described,
        get_gpt_layer_local_spec(),
        vocab_size=config.vocabulary,
        max_sequence_length=config.context,
        pre_process=groups.pp.rank() == 0,  # has the embeddings
        post_process=groups.pp.rank() == groups.pp.size() - 1,  # has the head
        share_embeddings_and_output_weights=True,
        pg_collection=groups,
    )


def shapes_on(rank: int, config: gpt.Config, t: int, p: int) -> dict[str, torch.Size]:
    """Have Megatron build what one of t * p ranks would hold, with no job, no GPU and no memory."""
    # PyTorch's "fake" backend pretends that the other ranks exist.
    dist.init_process_group("fake", rank=rank, world_size=t * p, store=FakeStore())
    try:
        parallel_state.initialize_model_parallel(t, p, create_gloo_process_groups=False)
        groups = ProcessGroupCollection.use_mpu_process_groups()
        groups.embd = None  # or it would send the embedding to the last stage, through a GPU
        with torch.device("meta"):
            model = build(config, groups, use_cpu_initialization=True, perform_initialization=False)
        return {name: each.shape for name, each in model.named_parameters()}
    finally:
        parallel_state.destroy_model_parallel()
        dist.destroy_process_group()
