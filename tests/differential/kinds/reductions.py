"""Reductions, scans and products."""

from .parts import ALL, FLOATS, NUMBERS, float_term, kind, mixed


@kind(6)
def reduce(b, v):
    x = b.pick(ALL, rank=1)
    names = ["sum", "sum", "max", "min", "argmax", "any", "all"]
    if b.kind(x) == "f":
        names += ["sum", "mean", "mean", "var"]
    name = b.choice(*names)
    several = b.permutation(b.value(x).ndim)[:2] if name != "argmax" else None
    return f"{v} = {name}({x}, axis={b.choice(None, b.axis(x), several)}, keepdims={b.chance(0.3)})"


@kind(3)
def reduce_and_use(b, v):
    x = b.pick(FLOATS, rank=1)
    axis = b.axis(x)
    reduced = f"{b.choice('sum', 'mean', 'max')}({float_term(b, x)}, axis={axis}, keepdims=True)"
    return f"{v} = " + b.choice(
        *[mixed(b, x, reduced)] * 3,
        f"cumsum({x}, axis={axis})",
        f"prod(1 + 0.01 * tanh({x}), axis={axis})",
        f"sum({x}[{x} > 0])",
    )


@kind(2)
def statistic(b, v):
    x = b.pick(FLOATS, rank=1, least=1)
    name = b.choice("softmax", "logsumexp", "nansum", "nanmean", "argmin", "count_nonzero", "ptp")
    return f"{v} = {name}({x}, axis={b.axis(x)})"


@kind(3)
def scan(b, v):
    x = b.pick(NUMBERS, rank=1)
    axis = b.axis(x)
    factors = f"1 + 0.01 * tanh({x})" if b.kind(x) == "f" else x
    return f"{v} = " + b.choice(
        f"cumsum({x}, axis={b.choice(None, axis)})",
        f"flip(cumsum(flip({x}, {axis}), axis={axis}), {axis}) - {x}",
        f"cumsum({x} > 0, axis={axis})",
        f"cumprod({factors}, axis={axis})",
        f"{b.choice('maximum', 'minimum')}.accumulate({x}, axis={axis})",
        f"diff({x}, {b.between(1, 2)}, axis={axis})",
    )


@kind(3)
def product(b, v):
    x, y = b.pick(NUMBERS, rank=1), b.pick(NUMBERS, rank=1)
    if b.value(x).size * b.value(y).size > 100 * b.most_elements * b.value(x).shape[-1]:
        raise ValueError("not a small product")
    return f"{v} = " + b.choice(
        f"matmul({x}, {y})",
        f"matmul({x}, swapaxes({y}, -1, -2))",
        f"matmul(swapaxes({x}, -1, -2), {y})",
        f"einsum('...i,...j->...ij', {x}, {y})",
    )


@kind(2)
def layer(b, v):
    """A product with new weights, which is large enough for register tiles to have tails."""
    x = b.pick(FLOATS, rank=1, least=1)
    shape, dtype = b.value(x).shape, b.value(x).dtype
    width = b.choice(1, 3, 8, 17, 40, 70)
    if max(shape[-1], b.value(x).size // shape[-1]) * width > b.most_elements:
        raise ValueError("not a small product")
    weight = b.argument((shape[-1], width), dtype)
    return f"{v} = " + b.choice("{}", "maximum({}, 0.25)", "sum({}, axis=-1)").format(
        f"matmul({x}, {weight})"
    )
