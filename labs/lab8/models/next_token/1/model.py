"""Triton Inference Server loads this class, and calls `execute` with each batch of requests."""

import torch
import triton_python_backend_utils as backend
from src import one_pass, weights


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        torch.set_num_threads(1)
        self.model = weights.for_speed("cpu")

    def execute(self, requests: list) -> list:
        # DLPack hands a tensor over with no copy. This server's other way, through NumPy, fails with NumPy 2.
        texts = [torch.from_dlpack(backend.get_input_tensor_by_name(each, "tokens"))[0] for each in requests]
        tokens = one_pass.next_tokens(self.model, texts)
        outputs = [backend.Tensor.from_dlpack("next", token.view(1, 1).clone()) for token in tokens]
        return [backend.InferenceResponse([each]) for each in outputs]
