"""Makes a case from a seed. Each statement is run in NumPy as it is added, which keeps it valid."""

import random
import warnings

import numpy as np

from . import kinds, reference
from .case import Argument, Case, Layout, Statement, mentions
from .reference import kind_of

DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16"),
    *["float32"] * 12,
    *["float64"] * 5,
]
SIZES = [0, 1, 1, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 31, 33, 64, 67, 130, 257, 1030]
SPECIAL_FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5]
MOST_ELEMENTS = 6000


def is_tame(value, most_elements):
    """Whether the order of a sum of such values cannot decide if it overflows."""
    if not isinstance(value, np.ndarray | np.generic):
        return False
    if value.size > most_elements or value.ndim > 5:
        return False
    limit = 30 if value.dtype == np.float16 else 1e6
    return kind_of(value) not in "fc" or reference.magnitude(value) < limit


def away_from(points, function):
    """At a point that nothing moves, an infinite slope rightly gives NaN, and differences 0."""

    def checked(x, *others):
        if any(np.any(x == point) for point in points):
            raise ValueError("the slope is infinite")
        return function(x, *others)

    return checked


def without_nan(function):
    """The sign of a NaN is not fixed."""

    def checked(*operands):
        if np.any(operands[-1] != operands[-1]):
            raise ValueError("a NaN has any sign")
        return function(*operands)

    return checked


READS_SIGNS = {name: without_nan(getattr(np, name)) for name in ("signbit", "copysign")}
STEEP_POINTS = (
    dict.fromkeys(("sqrt", "cbrt", "power", "arctan2"), (0,))
    | dict.fromkeys(("arcsin", "arccos", "arccosh"), (1, -1))
    | {"arctan": (1j, -1j)}
)
NEVER_STEEP = {name: away_from(at, getattr(np, name)) for name, at in STEEP_POINTS.items()}


class Builder:
    def __init__(self, seed, least_elements):
        self.least_elements = least_elements
        self.most_elements = max(MOST_ELEMENTS, 8 * least_elements)
        self.random = random.Random(seed)
        self.rng = np.random.default_rng(seed)
        self.differentiates = self.chance(0.3)
        self.is_complex = self.chance(0.15)
        # Which parts of a complex result an infinity makes NaN is not fixed.
        self.is_extreme = not (self.differentiates or self.is_complex) and self.chance(0.2)
        self.arguments = [Argument("n", self.between(0, 5)), Argument("s", self.rng.normal())]
        self.grids = {}

    def choice(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, low, high):
        return self.random.randint(low, high)

    def permutation(self, count):
        return tuple(self.random.sample(range(count), count))

    def dtype(self):
        dtype = np.dtype(self.choice(*DTYPES))
        return np.dtype("float64") if self.differentiates and kind_of(dtype) == "f" else dtype

    def argument_dtype(self, is_first=False):
        dtype = np.dtype("float64") if is_first and self.differentiates else self.dtype()
        if not self.is_complex or self.chance(0.3):
            return dtype
        return np.dtype("complex64" if dtype.itemsize < 8 and not self.differentiates else complex)

    def value(self, name):
        return self.grids[name]

    def kind(self, name):
        return kind_of(self.grids[name])

    def axis(self, name):
        return self.random.randrange(self.value(name).ndim)

    def has(self, letters):
        return any(kind_of(value) in letters for value in self.grids.values())

    def pick(self, letters, rank=0, least=0, most=np.inf):
        """A variable of at least this rank. Recent ones are likelier, which makes long chains."""
        names = [
            name
            for name, value in self.grids.items()
            if kind_of(value) in letters and value.ndim >= rank and least <= value.size <= most
        ]
        return self.random.choices(names, [1.6**k for k in range(len(names))])[0]

    def elements(self, shape, dtype):
        if dtype.kind == "c":
            return (self.rng.normal(size=(*shape, 2)) @ [1, 1j]).astype(dtype)
        if kind_of(dtype) == "f":
            values = self.rng.normal(size=shape)
            extremes = self.rng.choice(SPECIAL_FLOATS, shape)
        elif dtype.kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        else:
            limits = np.iinfo(dtype)
            values = self.rng.integers(max(limits.min, -9), 10, shape, dtype)
            extremes = self.rng.choice(np.array([limits.min, limits.max, 0], dtype), shape)
        special = self.rng.random(shape) < (0.1 if self.is_extreme else 0)
        return np.where(special, extremes, values).astype(dtype)

    def layout(self, rank, repeats):
        if self.chance(0.4):
            return Layout()
        steps = [1, 1, 1, 1, -1, 2] + [0] * repeats
        return Layout(
            self.permutation(rank) if self.chance(0.5) else (),
            tuple(self.choice(*steps) for _ in range(rank)),
            self.choice(0, 0, 1, 3),
            self.choice(0, 1, 3),
        )

    def argument(self, shape, dtype):
        name = f"a{len(self.arguments) - 2}"
        # The first may be assigned into, and finite differences must move each element alone.
        layout = self.layout(len(shape), repeats=name != "a0" and not self.differentiates)
        value = np.array(layout.arrange(self.elements(shape, dtype)))
        self.arguments.append(Argument(name, value, layout))
        self.grids[name] = value.copy()
        return name

    def add_arrays(self):
        while True:
            shape = [self.choice(*SIZES) for _ in range(self.choice(1, 2, 2, 2, 3, 3, 4))]
            if self.least_elements <= np.prod(np.maximum(shape, 1)) <= self.most_elements // 2:
                break
        self.argument(tuple(shape), self.argument_dtype(is_first=True))
        for _ in range(self.between(0, 3)):
            other = [1 if self.chance(0.15) else size for size in shape]
            other = self.choice(other, other, other[self.between(0, len(other)) :], other[::-1])
            same = self.chance(0.5)
            self.argument(tuple(other), self.grids["a0"].dtype if same else self.argument_dtype())

    def suits(self, value):
        if not is_tame(value, self.most_elements) or (value.size == 0 and self.chance(0.8)):
            return False
        if self.differentiates and kind_of(value) in "fc":
            return value.real.dtype == np.float64 and np.isfinite(value).all()
        return True

    def try_statement(self, make, target):
        numbers = {argument.name: argument.value for argument in self.arguments[:2]}
        arguments, grids = list(self.arguments), dict(self.grids)
        try:
            text = make(self, target)
            variables = self.grids | numbers | READS_SIGNS | {"grad": lambda loss, x: np.cos(x)}
            variables |= NEVER_STEEP if self.differentiates else {}
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                value = reference.execute(text, variables)[target]
        except reference.REFUSALS:
            value = None
        if not self.suits(value):
            self.arguments, self.grids = arguments, grids
            return None
        self.grids[target] = value
        return Statement(target, text)

    def assignment_into_argument(self):
        if self.differentiates or self.kind("a0") == "b" or self.chance(0.9):
            return []
        text = self.choice("a0 += a0[::-1]", "a0[1:] = a0[:-1]", "a0[::2] *= 2", "a0[2:] = 1")
        reference.execute(text, self.grids)
        return [Statement("a0", text)]

    def changes(self):
        size = self.choice(*self.grids["a0"].shape)
        other = self.choice(1, 2, size // 2, size + 1, size + 4, 2 * size)
        return ((size, other), ("n", self.between(0, 5)), ("s", self.choice(0.0, 1.0, -0.5)))

    def build(self):
        self.add_arrays()
        body = self.assignment_into_argument()
        makers = kinds.KINDS + [kinds.inner_gradient] * (2 * self.differentiates)
        makers += kinds.COMPLEX_KINDS * (4 * self.is_complex)
        wanted = self.between(1, 9)
        while len(body) < wanted:
            if statement := self.try_statement(self.choice(*makers), f"v{len(body)}"):
                body.append(statement)
        results = [
            statement.target
            for k, statement in enumerate(body)
            if self.chance(0.15)
            or not any(mentions(s.text, statement.target) for s in body[k + 1 :])
        ]
        by = ()
        if self.differentiates:
            by = tuple(a.name for a in self.arguments[2:] if kind_of(a.value) in "fc")
            results = [name for name in results if self.kind(name) in "fc"] or ["a0"]
        seed = self.between(1, 10**6) if self.chance(0.6) else 0
        arch = self.choice("", "", "", "", "x86-64-v3", "x86-64-v3", "x86-64")
        earlier = self.changes() if self.chance(0.3) else ()
        return Case(
            tuple(self.arguments),
            tuple(body),
            tuple(results),
            by,
            seed,
            arch,
            earlier,
            self.is_complex,
        )


def generate(seed, least_elements=0):
    return Builder(seed, least_elements).build()
