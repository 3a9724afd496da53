"""Random formulas of indexes, sizes and numbers, for the index algebra to get wrong."""

from .parts import FLOATS, NUMBERS, along, kind


def formula(b, atoms, depth):
    if depth == 0 or b.chance(0.15):
        return b.choice(*atoms, *atoms, str(b.between(0, 4)))
    x, y = (formula(b, atoms, b.between(0, depth - 1)) for _ in range(2))
    divisor = b.choice(2, 2, 3, 4, 5, -2, "(n + 1)", "(-1 - n)", f"(abs({y}) + 1)")
    return b.choice(
        *(f"({x} + {y})", f"({x} + {y})", f"({x} - {y})", f"({x} - {y})", f"({x} * {y})"),
        *(f"({b.between(-3, 6)} * {x} + {y})", f"({x} // {divisor})", f"({x} % {divisor})"),
        *(f"minimum({x}, {y})", f"maximum({x}, {y})", f"abs({x})", f"({x} & 1)", f"({x} >> 1)"),
    )


def condition(b, atoms):
    def comparison():
        x, y = (formula(b, atoms, b.between(0, 2)) for _ in range(2))
        return f"({x} {b.choice('<', '<=', '>', '>=', '==', '!=')} {y})"

    return b.choice("{}", "{}", "({} & {})", "({} | {})").format(comparison(), comparison())


def place(b, atoms, size):
    """An index that is in range."""
    index = formula(b, atoms, b.between(0, 3))
    return b.choice(f"{index} % {size}", f"minimum(maximum({index}, 0), {size} - 1)")


@kind(4)
def index_grids(b, v):
    x = b.pick(NUMBERS, rank=1, least=1)
    axis = b.axis(x)
    ones = ", None" * (b.value(x).ndim - 1 - axis)
    start = f"h = {x}.shape[{axis}]\np, q = arange(h), arange(h)[:{ones}]"
    last = f"arange({x}.shape[-1])"
    index = f"(0 * p + {formula(b, ['p', 'p', 'h', 'n'], 3)})"
    index = b.choice(f"{index} % h", f"clip({index}, -h, h - 1)")
    mask = f"(0 * q == 0) & {condition(b, ['q', 'q', last, 'h', 'n'])}"
    huge = f"(p * {b.choice(2**31 - 1, 2**32, 2654435761, 2**62)})", f"(p + n) ** {b.between(2, 9)}"
    return f"{start}\n" + b.choice(
        f"{v} = {x}[{along(axis, index)}]",
        f"{v} = where({mask}, {x}, flip({x}, {axis}))",
        f"{v} = sum(where({mask}, {x}, 0), axis={b.axis(x)})",
        f"{v} = copy({x})\n{v}[{along(axis, index)}] = {x}",
        f"{v} = copy({x})\n{v}[broadcast_to({mask}, {x}.shape)] = 2",
        f"{v} = 0 * q + {formula(b, ['q', last, 'h', 'n'], 4)}",
        f"{v} = 0 * p + {formula(b, ['p', *huge], 3)}",
    )


@kind(3)
def indexes_from_totals(b, v):
    """Each row has a reduction of its own in its indexes."""
    x = b.pick(NUMBERS, rank=2, least=1)
    total = b.choice("argmax({0}, 1)", "sum({0} > 0, axis=1)", "where(max({0}, axis=1) > 1, 2, 0)")
    start = (
        f"h, w = {x}.shape[:2]\nrows = {x}[:, :{', 0' * (b.value(x).ndim - 2)}]\n"
        f"p, q, r = arange(h)[:, None], arange(w), {total.format('rows')}[:, None]"
    )
    column = place(b, ["q", "q", "r", "r", "w"], "w")
    own, other = (place(b, ["r"], "w") for _ in range(2))
    return f"{start}\n" + b.choice(
        f"{v} = {x}[p, 0 * q + {column}]",
        f"{v} = sum({x}[p, 0 * q + {column}], axis=1)",
        f"{v} = where({condition(b, ['q', 'r', 'p'])}, rows, 1)",
        f"{v} = copy({x})\n{v}[p, 0 * r + {own}] = {v}[p - 1, 0 * r + {other}]",
        f"{v} = copy({x})\n{v}[p, r % (w - 1)] = {v}[p - 1, r % (w - 1) + 1]",
    )


@kind(4)
def comprehension_of_formulas(b, v):
    x = b.pick(FLOATS, rank=2, least=1, most=300)

    def element(*variables):
        atoms = [*variables, *variables, "h", "w", "n"]
        return f"{x}[{place(b, atoms, 'h')}, {place(b, atoms, 'w')}]"

    atoms = ["i", "j", "h", "w", "n"]
    shifted = f"i + {b.between(-2, 2)}", formula(b, atoms, 2)
    guarded = "{2}[{0}, {1}] if 0 <= {0} < h and 0 <= {1} < w else {2}[i, j]".format(*shifted, x)
    span = b.choice("3", "w", "j + 1", "i, h", "j - 1, j + 2", "j, -1, -2", "i % 3, w, 2", "n")
    kept = b.choice("", f" if {condition(b, [*atoms, 'k', 'k'])}")
    body = b.choice(
        f"{element('i', 'j')} * {element('i', 'j')}",
        f"{element('i', 'j')} if {condition(b, atoms)} else {element('j')}",
        guarded,
        f"0 * {x}[i, j] + sum({element('i', 'j', 'k')} for k in range({span}){kept})",
        f"0 * {x}[i, j] + sum({x}[i, k % w] * {element('j', 'k')} for k in range({span}){kept})",
    )
    return f"h, w = {x}.shape[:2]\n{v} = array([{body} for i, j in grid(h, w)]).reshape({x}.shape)"


@kind(2)
def slices_by_formulas(b, v):
    x = b.pick(NUMBERS, rank=1)
    axis = b.axis(x)
    atoms = ["n", f"{x}.shape[{axis}]"]

    def cut():
        start, stop = (b.choice("", formula(b, atoms, 2)) for _ in range(2))
        return along(axis, f"{start}:{stop}:{b.choice('', '', 2, -1, 'n + 1', '-1 - n')}")

    return b.choice(
        f"{v} = {x}[{cut()}][{cut()}]",
        f"{v} = copy({x})\n{v}[{cut()}][{cut()}] += 1",
        f"{v} = roll({x}, {formula(b, atoms, 2)}, {axis})[{cut()}]",
    )
