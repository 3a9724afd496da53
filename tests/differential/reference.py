"""Runs a program's text in CPython, with NumPy's functions and PyTorch's filters in scope.

The language fixes every bit but for sums and maths functions. A run with noise rounds those at
random, so the spread of a few runs is how far a right answer can be from NumPy's: often not at all.
"""

import functools
import itertools
from types import GeneratorType, SimpleNamespace

import ml_dtypes
import numpy as np
import torch

MATHS = [
    *("exp", "expm1", "log", "log1p", "log2", "sin", "cos", "tan", "tanh", "sinh", "arctan"),
    *("arcsin", "arcsinh", "cbrt", "arctan2", "hypot", "power", "exp2", "log10", "arccos"),
    *("cosh", "arccosh", "arctanh", "erf", "sigmoid", "softplus"),
]
FILTERS = [f"{name}{n}d" for name in ("conv", "conv_transpose", "avg_pool") for n in (1, 2, 3)]
MAX_POOLS = ["max_pool1d", "max_pool2d", "max_pool3d"]
SUMS = ["sum", "mean", "nansum", "nanmean", "cumsum", "matmul", "einsum"]
CHOICES = ["maximum", "minimum", "fmax", "max", "min", "clip", "relu", "ptp"]
BF16 = np.dtype(ml_dtypes.bfloat16)
ULPS = 4
REFUSALS = (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError, Warning)


def kind_of(typed):
    """NumPy's letter for a type or an array's type, but that bf16 is a float."""
    dtype = getattr(typed, "dtype", typed)
    return "f" if dtype == BF16 else dtype.kind


def is_array(value):
    return isinstance(value, np.ndarray | np.generic)


def grid(*sizes):
    return iter(range(*sizes)) if len(sizes) == 1 else itertools.product(*map(range, sizes))


def sum_of(terms, **options):
    return sum(terms) if isinstance(terms, GeneratorType) else np.sum(terms, **options)


def from_torch(name):
    def function(*arrays, **options):
        if not all(array.size and np.isfinite(array).all() for array in arrays):
            raise ValueError("PyTorch defines no result here that we must match")
        tensors = [torch.from_numpy(np.array(array, order="C")) for array in arrays]
        result = getattr(torch.nn.functional, name)(*tensors, **options).numpy()
        if not result.size:
            raise ValueError("PyTorch refuses an empty output on all but a few of its paths")
        return result

    return function


def through_f64(function):
    """A PyTorch function of one array, rounded once."""

    def rounded(x, **options):
        return function(torch.from_numpy(np.array(x, float)), **options).numpy().astype(x.dtype)

    return rounded


def keeping_bf16(function):
    """Works in f32 and rounds once. ml_dtypes would round at every step, or give f32."""

    def rounded(*operands, **options):
        types = [x.dtype for x in operands if is_array(x)]
        if BF16 not in types:
            return function(*operands, **options)
        common = functools.reduce(lambda a, b: np.add.resolve_dtypes((a, b, None))[2], types)
        widened = [x.astype(np.float32) if is_array(x) and x.dtype == BF16 else x for x in operands]
        return function(*widened, **options).astype(common)

    return rounded


def rounding_once(function):
    """Of one array. NumPy would round half floats after each of its steps."""

    def rounded(x, *others, **options):
        if kind_of(x) != "f" or x.itemsize > 2:
            return function(x, *others, **options)
        return function(x.astype(np.float32), *others, **options).astype(x.dtype)

    return rounded


def accurate_matmul(a, b):
    """NumPy adds the products of strided operands one by one, which loses more than we may."""
    product = np.matmul(a, b)
    if product.dtype not in (np.float32, np.complex64):
        return product
    wide = np.result_type(product.dtype, np.float64)
    return np.matmul(a.astype(wide), b.astype(wide)).astype(product.dtype)


def accurate(name):
    """NumPy's errors pile up along a strided axis and in a running total, and ours need not."""

    def added(x, **options):
        if not is_array(x) or kind_of(x) != "f" or x.itemsize < 4:
            return exact_scope()[name](x, **options)
        return getattr(np, name)(x, dtype=np.longdouble, **options).astype(x.dtype)

    return added


def magnitude(*operands):
    arrays = [np.abs(x, dtype=float) for x in operands if is_array(x)]
    return max((np.max(x, initial=0, where=np.isfinite(x)) for x in arrays), default=0)


class Rounding:
    def __init__(self, rng):
        self.rng = rng

    def blur(self, result, scale):
        """Moves each finite element by a few roundings of `scale`, and picks the sign of zeros."""
        if is_array(result) and kind_of(result) == "c":
            moved = np.array(result)
            moved.real, moved.imag = self.blur(result.real, scale), self.blur(result.imag, scale)
            return moved[()]
        if not is_array(result) or kind_of(result) != "f":
            return result
        error = self.rng.choice([-1, 1], result.shape) * self.rng.uniform(0.5, 1, result.shape)
        error = (
            error * ULPS * float(ml_dtypes.finfo(result.dtype).eps) * np.nan_to_num(scale, posinf=0)
        )
        moved = np.where(result + error == 0, np.copysign(0, error), result + error)
        return moved.astype(result.dtype)[()]

    def relative(self, function, ulps=1):
        def blurred(*operands, **options):
            result = function(*operands, **options)
            return self.blur(result, ulps * np.abs(result, dtype=float))

        return blurred

    def of_complex(self, function):
        """For a function that is exact on real values."""
        blurred = self.relative(function)
        return lambda *x: (blurred if any(map(np.iscomplexobj, x)) else function)(*x)

    def summing(self, function):
        """For a function that is linear in each operand, so that the terms' sizes set its error."""

        def blurred(*operands, **options):
            if isinstance(operands[0], GeneratorType):
                terms = list(operands[0])
                return self.blur(sum(terms), np.sum(np.abs(terms, dtype=float), axis=0))
            sizes = [x if isinstance(x, str) else np.abs(x, dtype=float) for x in operands]
            return self.blur(function(*operands, **options), function(*sizes, **options))

        return blurred

    def bounded(self, function, scale):
        def blurred(*operands, **options):
            return self.blur(function(*operands, **options), scale(*operands))

        return blurred

    def product(self, x, axis):
        """Each factor adds a rounding, in NumPy too."""
        result = exact_scope()["prod"](x, axis=axis)
        roundings = max(4, (x.size / max(result.size, 1)) ** 0.5)
        return self.blur(result, np.abs(result, dtype=float) * roundings)

    def running_product(self, x, axis):
        result = exact_scope()["cumprod"](x, axis=axis)
        return self.blur(result, np.abs(result, dtype=float) * x.shape[axis] ** 0.5)

    def bincount(self, index, weights=None, **options):
        if weights is None:
            return np.bincount(index, **options)
        sizes = np.bincount(index, np.abs(weights), **options)
        return self.blur(np.bincount(index, weights, **options), sizes * index.size**0.5)

    def add_at(self, target, index, values):
        sizes = np.abs(target, dtype=float)
        np.add.at(sizes, index, np.abs(values, dtype=float))
        np.add.at(target, index, values)
        target[...] = self.blur(target, sizes * max(np.size(values), 1) ** 0.5)


@functools.cache
def exact_scope():
    torch.set_num_threads(1)
    scope = {name: getattr(np, name) for name in np.__all__ if name in vars(np)}
    for name in (*FILTERS, *MAX_POOLS, "grid_sample", "interpolate"):
        scope[name] = from_torch(name)
    for name in ("erf", "sigmoid", "relu", "softmax", "logsumexp"):
        scope[name] = through_f64(getattr(torch, name))
    for name in ("softplus", "gelu"):
        scope[name] = through_f64(getattr(torch.nn.functional, name))
    scope |= {"grid": grid, "sum": sum_of, "bfloat16": BF16.type, "matmul": accurate_matmul}
    for name in (*SUMS, "clip", "prod", "cumprod", "var", "sign"):
        scope[name] = keeping_bf16(scope[name])
    scope["diff"] = rounding_once(np.diff)
    scope["sliding_window_view"] = np.lib.stride_tricks.sliding_window_view
    return scope


def noisy_scope(rng):
    scope = exact_scope() | {name: accurate(name) for name in ("sum", "mean", "cumsum")}
    rounding = Rounding(rng)
    for name in MATHS:
        scope[name] = rounding.relative(scope[name])
    for name in ("multiply", "divide", "sqrt", "abs", "angle"):
        scope[name] = rounding.of_complex(scope[name])
    for name in (*CHOICES, *MAX_POOLS):
        scope[name] = rounding.relative(scope[name], ulps=0)
    for name in ("maximum", "minimum"):
        scope[name].accumulate = rounding.relative(getattr(np, name).accumulate, ulps=0)
    for name in (*SUMS, *FILTERS):
        scope[name] = rounding.summing(scope[name])
    scope["prod"] = rounding.product
    scope["var"] = rounding.bounded(scope["var"], lambda x: magnitude(x) ** 2)
    scope["grid_sample"] = rounding.bounded(
        scope["grid_sample"], lambda x, at: magnitude(x) * max(x.shape) * (1 + magnitude(at))
    )
    scope["interpolate"] = rounding.bounded(
        scope["interpolate"], lambda x: magnitude(x) * max(x.shape)
    )
    for name in ("gelu", "softmax", "logsumexp"):
        scope[name] = rounding.bounded(scope[name], lambda x: 1 + magnitude(x))
    scope |= {"cumprod": rounding.running_product, "bincount": rounding.bincount}
    return scope | {"add": SimpleNamespace(at=rounding.add_at)}


def execute(text, variables, scope=None):
    """Runs statements after `variables` are set, and gives every name."""
    names = (scope or exact_scope()) | variables
    with np.errstate(all="ignore"):
        exec(text, names)
    return names


def run(text, arguments, scope=None):
    with np.errstate(all="ignore"):
        return execute(text, {}, scope)["f"](*arguments)
