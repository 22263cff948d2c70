"""The PyTorch modules that exported networks need beyond torch.nn. Importing this imports torch."""

from typing import Any

import torch

FORMULAS: dict[str, Any] = {
    "relu2": lambda z: z.relu().square(),
    "sin": torch.sin,
    "gaussian": lambda z: torch.exp(-z * z),
    "exp": torch.exp,
    "square": torch.square,
    # The second term carries NaN through, and gives autograd a gradient of zero.
    "step": lambda z: (z >= 0).to(z.dtype) + 0 * z.tanh(),
}


class Activation(torch.nn.Module):  # type: ignore[misc,unused-ignore]
    """One of widenet's activations, by name."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def forward(self, z: Any) -> Any:
        return FORMULAS[self.name](z)

    def extra_repr(self) -> str:
        return self.name


class SparseLinear(torch.nn.Module):  # type: ignore[misc,unused-ignore]
    """A linear layer whose non-zero weights train. It uses only dense tensors, for any device."""

    def __init__(self, weight: Any, bias: Any) -> None:
        super().__init__()
        entries = weight.tocoo()
        self.in_features = weight.shape[1]
        self.values = torch.nn.Parameter(torch.tensor(entries.data))
        self.bias = torch.nn.Parameter(torch.tensor(bias))
        self.register_buffer("rows", torch.tensor(entries.row, dtype=torch.int64))
        self.register_buffer("columns", torch.tensor(entries.col, dtype=torch.int64))

    def forward(self, x: Any) -> Any:
        sums = self.bias.expand(*x.shape[:-1], -1)
        return sums.index_add(-1, self.rows, x[..., self.columns] * self.values)
