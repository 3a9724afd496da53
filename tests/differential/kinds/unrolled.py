"""What the compiler writes out: stacks, short loops, and a few colours or coordinates."""

import numpy as np

from .parts import FLOATS, NUMBERS, along, block, float_term, kind, mixed


@kind(3)
def many_parts(b, v):
    x = b.pick(FLOATS, rank=1, least=1, most=b.most_elements // 8)
    terms = [float_term(b, b.choice(x, f"roll({x}, {k})")) for k in range(b.between(3, 11))]
    axis = b.choice(0, -1, -1)
    joined = f"stack([{', '.join(terms)}], axis={axis})"
    if b.chance(0.3):
        scaled = f"({x}[..., None] * arange({b.between(1, 5)}).astype({x}.dtype))"
        joined = f"concatenate([{', '.join(float_term(b, scaled) for _ in terms[:4])}], axis=-1)"
    forms = ["{0}", "{0}", "{0} * s", "sum({0}, axis={1})", "max({0}, axis={1})", "ravel({0})"]
    return f"{v} = {b.choice(*forms).format(joined, axis)}"


@kind(1)
def records(b, v):
    x = b.pick(NUMBERS, rank=1, least=1, most=b.most_elements // 20)
    count = b.between(5, 20)
    return f"{v} = stack([{x} * k + {x} for k in range({count})], axis=-1)[..., {b.choice(':', 2)}]"


@kind(3)
def taps(b, v):
    x = b.pick(FLOATS, rank=1, least=1)
    axis, count = b.axis(x), b.between(2, 9)
    widths = [(0, count - 1) if d == axis else (0, 0) for d in range(b.value(x).ndim)]
    tap = f"padded[{along(axis, f'i : i + {x}.shape[{axis}]')}]"
    line = b.choice(
        f"{v} += 0.25 * {tap} * (i - 2)",
        f"{v} = {mixed(b, f'tanh({v})', tap)}",
        f"{v}[1:] += ({float_term(b, tap)})[1:]",
        block("for j in range(3):", [f"{v} = {v} + {tap} * 0.125 * (i - j)"]),
    )
    start = f"padded, {v} = pad({x}, {widths}, mode='{b.choice('constant', 'edge')}'), 0.5 * {x}"
    return f"{start}\n{block(f'for i in range({count}):', [line])}"


@kind(3)
def coordinates(b, v):
    x = b.pick(FLOATS, rank=1, least=1, most=b.most_elements // 16)
    shape, dtype, count = b.value(x).shape, b.value(x).dtype, b.between(2, 4)
    p = b.argument((*shape, count), dtype)
    return (
        f"{v} = "
        + b.choice(
            lambda: f"{p} / sqrt(1 + sum({p} * {p}, axis=-1, keepdims=True)) + {x}[..., None]",
            lambda: f"matmul({p}, {b.argument((count, b.between(2, 4)), dtype)})",
            lambda: f"matmul({b.argument((*shape, 3, count), dtype)}, {p}[..., None])",
            lambda: f"{p}[..., None] * {p}[..., None, :]",
            lambda: f"{p} - max({p}, axis=-1, keepdims=True) * mean({p}, axis=-1, keepdims=True)",
        )()
    )


@kind(1)
def summed_gathers(b, v):
    x = b.pick(FLOATS, rank=2, least=1)
    picks = b.argument((b.between(1, 40),), np.dtype("int32"))
    tables = [x, *(b.argument(b.value(x).shape, b.value(x).dtype) for _ in range(b.between(1, 2)))]
    return f"{v} = " + " + ".join(f"{t}[..., {picks} % {x}.shape[-1]]" for t in tables)


@kind(2)
def blocks(b, v):
    x = b.pick(NUMBERS, rank=2)
    p, q = (b.choice(*[k for k in (1, 2, 3, 4, 5, 8) if n % k == 0]) for n in b.value(x).shape[:2])
    cut = f"{x}.reshape(h // {p}, {p}, w // {q}, {q}, *{x}.shape[2:])"
    forms = ["max({0}, axis=(1, 3))", "swapaxes({0}, 1, 2)", "flip({0}, 3).reshape({1}.shape)"]
    return f"h, w = {x}.shape[:2]\n{v} = {b.choice(*forms).format(cut, x)}"
