"""Work around a fault of Triton 3.6's interpreter, which later releases have fixed."""

from typing import Any

import triton
from triton.runtime import interpreter


def allow_loops() -> None:
    """A loop's bound is an array of one number there, which NumPy 2.4 no longer turns into an int."""
    if not triton.__version__.startswith("3.6."):
        return
    patch_tensor = interpreter._patch_lang_tensor

    def patch_again(tensor: type, scope: Any) -> None:
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())

    interpreter._patch_lang_tensor = patch_again
