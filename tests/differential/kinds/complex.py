"""Statements on complex values. Products and quotients are spelt as functions, because NumPy's
may round in another way, and only functions are run with noise."""

from .parts import COMPLEX, COMPLEX_KINDS, FLOATS, along, block, kind

FUNCTIONS = ["sqrt", "exp", "log", "sin", "cos", "sinh", "cosh", "tanh"]
FUNCTIONS += ["arcsin", "arccos", "arctan", "arccosh"]


def term(b, z):
    return b.choice(
        *("conj({0})", "-{0}", "1j * {0}", "multiply({0}, {0})", "multiply({0}, 0.5 - s * 1j)"),
        *("divide({0}, 1 + abs({0}))", "where({0}.real > 0, {0}, 0.5j)", "{0} + (n - 1j)"),
    ).format(z)


@kind(2, COMPLEX_KINDS)
def make(b, v):
    x, y = b.pick(FLOATS), b.pick(FLOATS)
    return f"{v} = " + b.choice(f"{x} + 1j * {y}", f"exp(1j * {x})", f"{x}.astype(complex128)")


@kind(3, COMPLEX_KINDS)
def function(b, v):
    z = b.pick(COMPLEX)
    name = b.choice(*FUNCTIONS)
    power = b.choice(2, 3, -1, 0.5, "n", "s", b.pick(COMPLEX))
    return f"{v} = " + b.choice(term(b, z), f"{name}({z})", f"power({z}, {power})")


@kind(3, COMPLEX_KINDS)
def combine(b, v):
    z, w = b.pick(COMPLEX), b.pick(COMPLEX + FLOATS)
    form = b.choice(
        *("{0} + {1}", "{1} - {0}", "multiply({0}, {1})", "divide({0}, {1})", "divide({1}, {0})"),
        *("where({0}.imag < {1}.real, {0}, {1})", "maximum({0}, {1})", "{0} == {1}"),
    )
    return f"{v} = {form.format(z, w)}"


@kind(2, COMPLEX_KINDS)
def make_real(b, v):
    z = b.pick(COMPLEX)
    return f"{v} = " + b.choice(f"{z}.real", f"{z}.imag", f"abs({z})", f"angle({z})")


@kind(3, COMPLEX_KINDS)
def reduce(b, v):
    z = b.pick(COMPLEX, rank=1)
    axis = b.choice(None, b.axis(z))
    name = b.choice("sum", "sum", "mean", "var", "cumsum", "max", "argmin")
    return f"{v} = " + b.choice(
        *[f"{name}({z}, axis={axis})"] * 4,
        f"prod(1 + 0.01 * tanh({z}.real) + 0.01j, axis={axis})",
        f"sum({z}[{z}.imag > 0])",
    )


@kind(3, COMPLEX_KINDS)
def product(b, v):
    x = b.pick(COMPLEX + FLOATS, rank=1, least=1)
    shape, width = b.value(x).shape, b.choice(1, 3, 8, 17, 40)
    if max(shape[-1], b.value(x).size // shape[-1]) * width > b.most_elements:
        raise ValueError("not a small product")
    weight = b.argument((shape[-1], width), b.value(b.pick(COMPLEX + FLOATS)).dtype)
    return f"{v} = matmul({x}, {b.choice(weight, f'conj({weight})')})"


@kind(2, COMPLEX_KINDS)
def assign_part(b, v):
    z = b.pick(COMPLEX, rank=1)
    line = b.choice(
        f"{v}.imag = flip({v}.real)", f"{v}.real[1:] += {v}.imag[:-1]", f"{v}[::2].imag *= 2"
    )
    return f"{v} = copy({z})\n{line}"


@kind(3, COMPLEX_KINDS)
def control(b, v):
    z = b.pick(COMPLEX, rank=1)
    axis = b.axis(z)
    here, before = (f"{v}[{along(axis, index)}]" for index in ("i", "i - 1"))
    return f"{v} = copy({z})\n" + b.choice(
        block(f"for i in range(1, {z}.shape[{axis}]):", [f"{here} += 0.5j * {before}"]),
        block("for _ in range(n):", [f"{v} = 0.5 * {v} + 0.25j * roll({v}, 1, {axis})"]),
        block(f"if {b.choice('n > 2', f'sum({z}).imag > 0')}:", [f"{v} = {term(b, v)}"]),
    )
