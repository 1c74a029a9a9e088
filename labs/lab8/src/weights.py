"""Give the model random weights, or those of SmolLM2, and make the same model in the library transformers."""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .llama import TINY, Config, Llama

SMOLLM = Config(vocabulary=49152, width=576, hidden=1536, layers=30, heads=9, kv_heads=3, theta=100000.0)
_DATA = Path(__file__).parents[2] / "data"
_WEIGHTS = _DATA / "smollm/model.safetensors"
_TOKENIZER = _DATA / "smollm-tokenizer/tokenizer.json"


def has_real() -> bool:
    return _WEIGHTS.exists() and _TOKENIZER.exists()


def for_speed(device: str) -> Llama:
    return random(Config(), device, torch.bfloat16) if device == "cuda" else random(TINY, device)


def random(config: Config, device: str, dtype: torch.dtype = torch.float32) -> Llama:
    """The layers outweigh the embedding, or the model would only repeat its input, whatever its cache held."""
    with torch.device(device):
        model = Llama(config).requires_grad_(False)
    generator = torch.Generator(device).manual_seed(0)
    for module in model.layers.modules():
        if isinstance(module, nn.Linear):
            module.weight.normal_(0, module.in_features**-0.5, generator=generator)
    model.embedding.weight.normal_(0, config.width**-0.5 / 8, generator=generator)
    model.norm.weight.fill_(8)
    return model.to(dtype)


def real(device: str) -> Llama:
    from safetensors.torch import load_file

    stored = load_file(_WEIGHTS)
    model = Llama(SMOLLM).requires_grad_(False)
    for name, part in _parts_by_their_names(model).items():
        part.copy_(stored[name])
    return model.to(device)


def tokenizer() -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(_TOKENIZER))


def in_transformers(model: Llama) -> Any:
    """The real model is loaded from its file, so that a fault in our loading would show too."""
    warnings.filterwarnings("ignore", "IProgress not found")
    from safetensors.torch import load_file
    from transformers import AutoModelForCausalLM, LlamaConfig

    config = model.config
    settings = LlamaConfig(
        vocab_size=config.vocabulary,
        hidden_size=config.width,
        intermediate_size=config.hidden,
        num_hidden_layers=config.layers,
        num_attention_heads=config.heads,
        num_key_value_heads=config.kv_heads,
        rope_theta=config.theta,
        rms_norm_eps=1e-5,
        tie_word_embeddings=True,
        eos_token_id=None,
    )
    # Converting it to 16 bits afterwards would also round the frequencies of its rotations.
    with model.device:
        theirs = AutoModelForCausalLM.from_config(settings, dtype=model.dtype).eval()
    stored = load_file(_WEIGHTS) if config == SMOLLM else _parts_by_their_names(model)
    theirs.load_state_dict(stored | {"lm_head.weight": stored["model.embed_tokens.weight"]})
    return theirs


def _parts_by_their_names(model: Llama) -> dict[str, torch.Tensor]:
    config = model.config
    parts = {"model.embed_tokens": model.embedding.weight, "model.norm": model.norm.weight}
    for layer in model.layers:
        q, k, v = layer.qkv.weight.split([config.width, *[config.kv_heads * config.head_width] * 2])
        gate, up = layer.gate_up.weight.chunk(2)
        own = {
            "input_layernorm": layer.attention_norm.weight,
            "self_attn.q_proj": q,
            "self_attn.k_proj": k,
            "self_attn.v_proj": v,
            "self_attn.o_proj": layer.out.weight,
            "post_attention_layernorm": layer.mlp_norm.weight,
            "mlp.gate_proj": gate,
            "mlp.up_proj": up,
            "mlp.down_proj": layer.down.weight,
        }
        parts |= {f"model.layers.{layer.number}.{name}": part for name, part in own.items()}
    return {f"{name}.weight": part for name, part in parts.items()}
