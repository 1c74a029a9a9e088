"""The fastest trainer that we could make from stock parts. It is in the solutions edition only."""

### BEGIN SOLUTION NO PROMPT
import os

import numpy as np
import torch
from src import baseline, gpt
from torch import Tensor, nn

os.environ["NVTE_FRAMEWORK"] = "pytorch"  # the library also serves JAX

import transformer_engine.pytorch as te
from transformer_engine.common.recipe import DelayedScaling


class Trainer(baseline.Trainer):
    """Transformer Engine in FP8, head included, with a BF16 residual stream, CUDA graphs and a compiled loss."""

    def __init__(self, model: gpt.GPT, tokens: np.ndarray) -> None:
        super().__init__(model, tokens)
        config = model.config
        self.recipe = DelayedScaling()
        self.blocks = nn.Sequential(*(_in_engine(block, config) for block in model.blocks))
        self.head = te.LayerNormLinear(config.width, config.vocabulary, bias=False)
        _share(self.head, "layer_norm_", model.norm)
        self.head.weight = model.tokens.weight
        self.embed = torch.compile(lambda inputs: model.embed(inputs).bfloat16())
        self.loss = torch.compile(gpt.cross_entropy)
        self.graphed = None
        self.forward = self._forward

    def _forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        x = self.embed(inputs)
        # The library's Python is slow enough to keep the GPU waiting. A graph cannot use autocast's cache.
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            if self.graphed is None:
                sample = x.detach().clone().requires_grad_()
                self.graphed = te.make_graphed_callables(self.blocks, (sample,), enabled=True, recipe=self.recipe)
            with te.autocast(recipe=self.recipe):
                logits = self.head(self.graphed(x))
        return self.loss(logits, targets)


def _in_engine(block: gpt.Block, config: gpt.Config) -> nn.Module:
    engine = te.TransformerLayer(
        config.width,
        4 * config.width,
        config.heads,
        hidden_dropout=0.0,
        attention_dropout=0.0,
        attn_input_format="bshd",
        fuse_qkv_params=True,
        qkv_weight_interleaved=False,
    )
    _share(engine.self_attention.layernorm_qkv, "layer_norm_", block.attention_norm)
    _share(engine.self_attention.layernorm_qkv, "", block.qkv)
    _share(engine.self_attention.proj, "", block.out)
    _share(engine.layernorm_mlp, "layer_norm_", block.mlp_norm)
    _share(engine.layernorm_mlp, "fc1_", block.up)
    _share(engine.layernorm_mlp, "fc2_", block.down)
    return engine


def _share(theirs: nn.Module, prefix: str, ours: nn.Module) -> None:
    for name, parameter in ours.named_parameters():
        setattr(theirs, prefix + name, parameter)


### END SOLUTION
