"""Branches, and loops over rows, elements and conditions."""

from .parts import FLOATS, NUMBERS, along, block, float_term, kind, mixed


@kind(4)
def row_loop(b, v):
    x = b.pick(FLOATS, rank=1)
    axis = b.axis(x)
    here, before = (f"{v}[{along(axis, index)}]" for index in ("i", "i - 1"))
    span = b.choice(f"1, {x}.shape[{axis}]", f"{x}.shape[{axis}] - 1, 0, -1")
    line = b.choice(
        f"{here} = {mixed(b, f'tanh({before})', here.replace(v, x))}",
        f"{here} += 0.5 * {before}",
        f"{before} = {here} * 0.5 - 1",
        f"{here} = mean({v}[{along(axis, ':i')}], axis={axis})",
        f"{v}[{along(axis, 'i:')}] *= 0.9",
    )
    return f"{v} = copy({x})\n" + block(f"for i in range({span}):", [line])


@kind(1)
def element_loop(b, v):
    x = b.pick(FLOATS, rank=2, most=200)
    line = f"{v}[i, j] = 0.5 * ({mixed(b, f'tanh({v}[i - 1, j])', f'{v}[i, j - 1]')}) + {x}[i, j]"
    inner = block(f"for j in range({b.choice(f'1, {x}.shape[1]', f'i, {x}.shape[1]')}):", [line])
    return f"{v} = copy({x})\n" + block(f"for i in range(1, len({x})):", [inner])


@kind(2)
def branch(b, v):
    x = b.pick(FLOATS)
    condition = b.choice("n > 2", "s < 0", f"sum({b.pick(NUMBERS)}) > 0")
    arms = [[f"{v} = {b.choice(x, float_term(b, x), f'{x} * sum({x})')}"] for _ in range(2)]
    return block(f"if {condition}:", arms[0]) + "\n" + block("else:", arms[1])


@kind(2)
def while_loop(b, v):
    x = b.pick(FLOATS)
    body = [f"{v} = 0.5 * tanh({v})", "count += 1"]
    return f"{v}, count = {x}, 0\n" + block(f"while sum(abs({v})) > 0.3 and count < 6:", body)


@kind(1)
def loop_at_each_point(b, v):
    x = b.pick(FLOATS, rank=1, least=1, most=400)
    loop = b.choice(
        block("while abs(z) > 0.1 and k < 7:", ["z, k = z * z / (1 + z * z), k + 1"]),
        block("for k in range(i % 4 + n):", ["z = 0.5 * z + points[(i + k) % len(points)]"]),
        block("for k in range(6):", [block("if z > 1:", ["break"]), "z = z + abs(z) / 2"]),
    )
    function = block(f"def at_{v}(points, i, n):", ["z, k = points[i], 0", loop, "return z"])
    return f"{function}\n{v} = array([at_{v}(ravel({x}), i, n) for i in grid({x}.size)])"
