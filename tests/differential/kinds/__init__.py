"""The kinds of statement that programs are made of.

Each takes a `Builder` and the name to assign, and gives text. It need not be valid: what NumPy
refuses is thrown away. Float functions get only floats, since the language narrows the others.
"""

from . import complex, control, elementwise, filters, indexing, reductions, stencils, unrolled  # noqa: F401
from .parts import COMPLEX_KINDS, KINDS
from .stencils import inner_gradient

__all__ = ["COMPLEX_KINDS", "KINDS", "inner_gradient"]
