"""Reading and writing some rows of a matrix inside a kernel, as a tile whose sides are powers of two."""

import triton
import triton.language as tl


@triton.jit
def load(
    matrix: tl.tensor,
    rows: tl.tensor,
    count: tl.tensor,
    stride: tl.constexpr,
    width: tl.constexpr,
    padded: tl.constexpr,
) -> tl.tensor:
    """[rows, padded], with zeros from row `count` and column `width` on."""
    columns = tl.arange(0, padded)[None, :]
    inside = (rows[:, None] < count) & (columns < width)
    return tl.load(matrix + rows[:, None].to(tl.int64) * stride + columns, inside, other=0.0)


@triton.jit
def store(
    matrix: tl.tensor, rows: tl.tensor, count: tl.tensor, stride: tl.constexpr, width: tl.constexpr, tile: tl.tensor
) -> None:
    columns = tl.arange(0, tile.shape[1])[None, :]
    inside = (rows[:, None] < count) & (columns < width)
    tl.store(matrix + rows[:, None].to(tl.int64) * stride + columns, tile, inside)
