"""The kinds of statement that programs are made of.

Each takes a `Builder` and the name to assign, and gives text. It need not be valid: what NumPy
refuses is thrown away. Float functions get only floats, since the language narrows the others.
"""

from . import (  # noqa: F401
    blocks,
    complex,
    control,
    elementwise,
    filters,
    formulas,
    indexing,
    reductions,
    stencils,
    unrolled,
)
from .parts import COMPLEX_KINDS, KINDS
from .stencils import inner_gradient

__all__ = ["COMPLEX_KINDS", "KINDS", "inner_gradient"]
