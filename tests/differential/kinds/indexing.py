"""Views, rearrangements, assignments, gathers and scatters."""

from .parts import ALL, COMPLEX, FLOATS, INTEGERS, NUMBERS, along, block, kind


def subscript(b, shape):
    items = []
    for size in shape:
        start, stop = (b.choice("", "", b.between(-size - 1, size + 1)) for _ in range(2))
        whole = b.choice(":", "::-1", "::2", "1:", ":-1", "1:-1", "n:", ":n")
        sliced = f"{start}:{stop}:{b.choice('', '', 2, 3, -1, -2)}"
        items.append(b.choice(":", whole, whole, sliced, b.between(-size, max(size - 1, 0))))
        if b.chance(0.1):
            items.append(None)
    return ", ".join(map(str, items))


def indexes(b, size):
    """An expression for an integer array whose elements index an axis of this size."""
    if b.has(INTEGERS) and b.chance(0.5):
        return f"({b.pick(INTEGERS)}.astype(int64) % {size})"
    listed = [b.between(-size, size - 1) for _ in range(b.between(1, 5))]
    return b.choice(f"array({listed})", f"(arange({b.between(0, 40)}) * 7 % {size})")


@kind(6)
def view(b, v):
    x = b.pick(ALL + COMPLEX, rank=1)
    return f"{v} = {x}[{subscript(b, b.value(x).shape)}]"


@kind(7)
def rearrange(b, v):
    x = b.pick(ALL + COMPLEX, rank=1)
    rank, axis = b.value(x).ndim, b.axis(x)
    widths = tuple((b.between(0, 3), b.between(0, 3)) for _ in range(rank))
    mode = b.choice("constant", "edge", "reflect", "symmetric", "wrap")
    return f"{v} = " + b.choice(
        f"transpose({x}, {b.permutation(rank)})",
        f"{x}.T",
        f"flip({x}, {axis})",
        f"ravel({x})",
        f"reshape({x}, {x}.shape[::-1])",
        f"reshape({x}, ({b.choice(2, 3, f'{x}.shape[{axis}]')}, -1))",
        f"broadcast_to({x}, ({b.between(1, 3)}, *{x}.shape))",
        f"roll({x}, {b.choice(1, -1, 5, 'n')}, {axis})",
        f"tile({x}, {tuple(b.between(1, 2) for _ in range(rank))})",
        f"repeat({x}, {b.between(1, 3)}, {axis})",
        f"pad({x}, {widths}, mode='{mode}')",
        f"concatenate(({x}, {b.pick(ALL + COMPLEX)}), axis={axis})",
        f"stack(({x}, {b.pick(ALL + COMPLEX)}), axis={axis})",
        f"diagonal({x})",
        f"tril({x}[None])",
        f"sliding_window_view({x}, {b.between(1, 4)}, axis={axis})",
    )


@kind(3)
def assign(b, v):
    x = b.pick(NUMBERS + COMPLEX, rank=1)
    place = subscript(b, b.value(x).shape)
    operator = b.choice("=", "+=", "-=" if b.kind(x) == COMPLEX else "*=")
    line = b.choice(
        f"{v}[{place}] {operator} {b.choice(2, f'{x}[{place}]')}",
        f"{v}[{place}] = flip({v})[{place}]",
        f"{v}[1:] = {v}[:-1]",
        f"{v} += {v}[::-1]",
        f"{v}.T[{subscript(b, b.value(x).shape[::-1])}] = 3",
        f"{v}[{v} > 1] = 1",
        f"{v}[{x} > 0] = {x}[{x} > 0] * 2",
    )
    return f"{v} = copy({x})\n{line}"


@kind(3)
def gather(b, v):
    x = b.pick(ALL + COMPLEX, rank=1, least=1)
    axis = b.axis(x)
    index = indexes(b, b.value(x).shape[axis])
    return f"{v} = " + b.choice(
        f"{x}[{along(axis, index)}]",
        f"take({x}, {index}, axis={axis})",
        f"take_along_axis({x}, argmax({x}, axis={axis}, keepdims=True), axis={axis})",
    )


@kind(3)
def scatter(b, v):
    x = b.pick(NUMBERS + COMPLEX, rank=1, least=1)
    values = f"{x}[arange(len(index)) % len({x})]"
    line = b.choice(f"{v}[index] = {values}", f"add.at({v}, index, {values})", f"{v}[index] += 1")
    return f"{v} = copy({x})\nindex = ravel({indexes(b, len(b.value(x)))})\n{line}"


@kind(2)
def scatter_along_axes(b, v):
    x = b.pick(NUMBERS + COMPLEX, rank=2, least=1)
    axis = b.axis(x)
    size, (rows, columns) = b.value(x).shape[axis], b.value(x).shape[:2]
    place = along(axis, "index")
    cells = f"index % {rows}, index * 3 % {columns}"
    line = b.choice(
        f"{v}[{place}] = flip({x})[{place}]",
        f"add.at({v}, ({place.replace(':', 'slice(None)')},), {x}[{place}])",
        f"add.at({v}, ({cells}), {x}[{cells}])",
        f"{v}[{cells}] = {x}[index * 5 % {rows}, 0]",
        f"put_along_axis({v}, argmin({x}, axis={axis}, keepdims=True), 1, axis={axis})",
    )
    return f"{v} = copy({x})\nindex = ravel({indexes(b, size)})\n{line}"


@kind(2)
def twin_updates(b, v):
    """Two updates of equal grids, which the compiler may take for one grid."""
    x = b.pick(NUMBERS, rank=1, least=1)
    start = b.choice(f"copy({x})", f"zeros_like({x})")
    form = b.choice(
        *["add.at({0}, (arange(len({1})) * {2} + 1) % len({1}), {1})"] * 2,
        *(
            "{0}[{2} % len({1})] += {1}[0]",
            "{0}[-1] = {1}[0] + {2}",
            "{0}[1:] = {0}[:-1] + {2}",
            "{0}[::{2}] = {1}[-1]",
        ),
    )
    lines = [form.format(name, x, k) for name, k in ((v, 2), (b.choice("twin", "twin", v), 3))]
    if b.chance(0.5):
        lines[:0] = [f"{v}[0] = twin[0] = {x}[-1] * 2"]
    if b.chance(0.3):
        lines = [block("for _ in range(n):", lines)]
    return "\n".join([f"{v}, twin = {start}, {start}", *lines, f"{v} = stack(({v}, twin))"])


@kind(2)
def count(b, v):
    x, bins = b.pick(NUMBERS, rank=1, least=1), b.choice(1, 3, 16, 300)
    index = f"arange({x}.size) ** 2 % {bins}"
    if b.has(INTEGERS):
        # With no values NumPy ignores the weights, where we insist on one for each.
        index = b.choice(
            index, f"ravel({b.pick(INTEGERS, rank=1, least=1)}).astype(int64) % {bins}"
        )
    edges = "array([-2, -0.5, 0, 1, 3]).astype(float64)"
    return f"{v} = " + b.choice(
        f"bincount({index}, minlength={bins})",
        f"bincount({index}, ravel({x}).astype(float64), minlength={bins})",
        f"histogram({x}.astype(float64), {edges})[0]",
        f"searchsorted({edges}, {x}, side='{b.choice('left', 'right')}')",
    )


@kind(2)
def comprehension(b, v):
    x = b.pick(FLOATS, rank=2, least=1, most=400)
    element = b.choice(
        f"{x}[i, j] - ({x}[i - 1, j] if i > 0 else {x}[i, w - 1 - j])",
        f"sum({x}[(i + k) % h, j] * {x}[i, j] for k in range(3))",
        f"sum({x}[i, k] for k in range(w) if k <= j)",
        f"{x}[i // 2, (i + j) % w] * {x}[0, j]",
    )
    return (
        f"h, w = {x}.shape[:2]\n{v} = array([{element} for i, j in grid(h, w)]).reshape({x}.shape)"
    )
