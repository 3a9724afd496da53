"""Convolutions, pooling and samplers."""

from .parts import FLOATS, kind


def image(b, dimensions):
    """A variable or a new argument as `[N, C, ...]`: its text, its shape and its type."""
    x = b.pick(FLOATS, rank=dimensions, least=1)
    shape, dtype = b.value(x).shape, b.value(x).dtype
    if dtype.itemsize == 2 or len(shape) > dimensions + 2:
        raise ValueError("PyTorch rounds half floats in its own way")
    if b.chance(0.3):
        longest = {1: 70, 2: 12, 3: 6}[dimensions]
        sizes = (b.between(1, longest) for _ in range(dimensions))
        shape = (b.between(1, 2), b.choice(2, 4, 8, 9, 16), *sizes)
        return b.argument(shape, dtype), shape, dtype
    added = dimensions + 2 - len(shape)
    return f"{x}[{'None, ' * added}...]", (1,) * added + shape, dtype


@kind(3)
def convolution(b, v):
    dimensions = b.choice(1, 2, 2, 2, 3)
    x, (_, channels, *_), dtype = image(b, dimensions)
    if channels > 16:
        raise ValueError("not a small filter")
    groups = b.choice(1, 1, channels, 2 - channels % 2)
    taps = tuple(b.between(1, 5 if dimensions == 1 else 3) for _ in range(dimensions))
    filters, name = b.choice(1, 2, 3, 5, 8) if groups < 3 else 1, "conv"
    shape = (filters * groups, channels // groups, *taps)
    if b.chance(0.25):
        name, shape = "conv_transpose", (channels, filters, *taps)
    operands = [x, b.argument(shape, dtype)]
    if b.chance(0.3):
        operands.append(b.argument((filters * groups,), dtype))
    return (
        f"{v} = {name}{dimensions}d({', '.join(operands)}, stride={b.choice(1, 1, 1, 2, 3)}, "
        f"padding={b.between(0, 2)}, dilation={b.choice(1, 1, 2)}, groups={groups})"
    )


@kind(1)
def pooling(b, v):
    dimensions, taps = b.choice(1, 2, 2, 3), b.between(1, 3)
    return (
        f"{v} = {b.choice('avg', 'max')}_pool{dimensions}d({image(b, dimensions)[0]}, "
        f"kernel_size={taps}, stride={b.between(1, 3)}, padding={b.between(0, taps // 2)})"
    )


@kind(2)
def sampler(b, v):
    dimensions = b.choice(2, 2, 3)
    x, (batch, *_), dtype = image(b, dimensions)
    points = (*(b.between(1, 3) for _ in range(dimensions - 1)), b.between(1, 20))
    at = b.argument((batch, *points, dimensions), dtype)
    # In f32 a coordinate too often rounds to the other side of the half way between two samples.
    modes = ["bilinear"] * 2 + ["bicubic"] * (dimensions == 2) + ["nearest"] * (dtype.itemsize == 8)
    return (
        f"{v} = grid_sample({x}, {at}, mode='{b.choice(*modes)}', align_corners={b.chance(0.5)}, "
        f"padding_mode='{b.choice('zeros', 'border', 'reflection')}')"
    )


@kind(1)
def resize(b, v):
    dimensions = b.between(1, 3)
    size = tuple(b.between(1, 9) for _ in range(dimensions))
    linear = ("linear", "bilinear", "trilinear")[dimensions - 1]
    options = b.choice(f"mode='{linear}', align_corners={b.chance(0.5)}", "mode='area'")
    return f"{v} = interpolate({image(b, dimensions)[0]}, size={size}, {options})"
