"""Pieces of text that several kinds of statement use."""

FLOATS, INTEGERS, NUMBERS, ALL = "f", "iu", "fiu", "fiub"
COMPLEX = "c"
KINDS, COMPLEX_KINDS = [], []


def kind(weight, kinds=KINDS):
    def register(function):
        kinds.extend([function] * weight)
        return function

    return register


def block(heading, lines):
    return "\n".join([heading, *("    " + line.replace("\n", "\n    ") for line in lines)])


def float_term(b, x):
    return b.choice(
        *("sin({0})", "cos({0})", "tanh({0})", "arctan({0})", "exp(-{0} * {0})", "abs({0})"),
        *("sqrt({0} * {0} + 1)", "log1p({0} * {0})", "expm1(tanh({0}))", "arcsinh({0})"),
        *("{0} ** 2", "-{0}", "1 / (2 + {0} * {0})", "maximum({0}, 0.25)", "clip({0}, -0.5, 1)"),
        *("where({0} > 0, sqrt({0}), 0.5 * {0})", "power({0} * {0} + 1, 0.7)", "{0} * s"),
    ).format(x)


def mixed(b, x, y):
    return b.choice(
        *("{0} + {1}", "{0} - {1}", "{0} * {1}", "{0} / (1 + {1} * {1})", "maximum({0}, {1})"),
        *("minimum({0}, {1})", "hypot({0}, {1})", "arctan2({0}, {1})", "0.3 * {0} - {1} * s"),
        "where({0} < {1}, {0} * {1}, {1})",
    ).format(x, y)


def along(axis, item):
    return ", ".join([":"] * axis + [str(item)])
