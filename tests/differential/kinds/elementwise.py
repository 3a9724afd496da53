"""Statements that work on each element alone."""

from .parts import ALL, FLOATS, INTEGERS, float_term, kind, mixed


@kind(5)
def unary(b, v):
    return f"{v} = {float_term(b, b.pick(FLOATS))}"


@kind(7)
def binary(b, v):
    return f"{v} = {mixed(b, b.pick(FLOATS), b.pick(FLOATS))}"


@kind(3)
def rough(b, v):
    x, y = b.pick(FLOATS), b.choice(b.pick(FLOATS), "0.75", "s")
    form = b.choice(
        *("floor({0})", "ceil({0})", "trunc({0})", "round({0}[None])", "sign({0})", "{0} // {1}"),
        *("{0} % {1}", "copysign({0}, {1})", "{0} / {1}", "sqrt({0})", "log({0})", "tan({0})"),
        *("isnan({0})", "isfinite({0})", "arcsin({0})", "cbrt({0})", "sinh({0})", "log2({0})"),
    )
    return f"{v} = {form.format(x, y)}"


@kind(2)
def maths(b, v):
    x, y = b.pick(FLOATS), b.pick(FLOATS)
    form = b.choice(
        *("exp2(tanh({0}))", "log10(1 + {0} * {0})", "arccos({0} / (2 + {0} * {0}))", "erf({0})"),
        *("cosh(sin({0}))", "arccosh(2 + {0} * {0})", "arctanh({0} / (2 + {0} * {0}))"),
        *("fmod({0}, {1})", "signbit({0})", "isinf({0})", "fmax({0}, {1})", "square({0})"),
        *("sigmoid({0})", "relu({0})", "softplus({0})", "gelu({0})"),
    )
    return f"{v} = {form.format(x, y)}"


@kind(5)
def arithmetic(b, v):
    x, y = b.pick(ALL), b.choice(b.pick(ALL), b.pick(ALL), b.between(0, 7), "n")
    operator = b.choice(*"+-*+-*<>%&|^", "//", "<<", ">>", "==", "!=", "<=")
    return f"{v} = " + b.choice(
        *[f"{x} {operator} {y}"] * 6, f"maximum({x}, {y})", f"~{x}", f"-{x}", f"abs({x})"
    )


@kind(1)
def integers(b, v):
    x, y = b.pick(INTEGERS), b.pick(INTEGERS)
    form = b.choice(
        "{0} ** ({1} % 4)", "{0} ** 3", "sign({0})", "clip({0}, 1, 5)", "{0} // (n + 1)"
    )
    return f"{v} = {form.format(x, y)}"


@kind(2)
def choose(b, v):
    return f"{v} = where({b.pick(ALL)} > {b.between(0, 1)}, {b.pick(ALL)}, {b.pick(ALL)})"


@kind(2)
def convert(b, v):
    x, dtype = b.pick(ALL), b.dtype()
    if b.kind(x) == "f" and dtype.kind in "iu":
        x = f"where(abs({x}) < 100, abs({x}), 0)"
    return f"{v} = {x}.astype({dtype.name})"
