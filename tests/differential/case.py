"""A program with its arguments, and the memory layouts that an argument may have."""

import ctypes
import mmap
import re
import textwrap
from dataclasses import dataclass

import numpy as np

protect = ctypes.CDLL(None).mprotect
protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def fenced(count, dtype):
    """Ones, which start or end at a page that cannot be read."""
    page, size = mmap.PAGESIZE, count * dtype.itemsize
    inside = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    for fence in 0, page + inside:
        assert protect(memory.ctypes.data + fence, page, 0) == 0
    start = page if count % 3 == 1 else page + inside - size
    elements = memory[start : start + size].view(dtype)
    elements[...] = 1
    return elements


@dataclass(frozen=True)
class Layout:
    order: tuple = ()  # the axes from the outermost; empty for row-major
    steps: tuple = ()  # by axis: 1, -1, 2, or 0 to repeat the first element
    margin: int = 0  # spare elements after each row
    offset: int = 0  # spare elements before the first

    def arrange(self, values):
        """A new array of this layout. Along an axis whose step is 0, `values` must not vary."""
        order = self.order or tuple(range(values.ndim))
        steps = self.steps or (1,) * values.ndim
        strides, start, reach = [0] * values.ndim, self.offset, 1
        for axis in reversed(order):
            strides[axis] = reach * steps[axis]
            start += max(-strides[axis], 0) * max(values.shape[axis] - 1, 0)
            reach = reach * max(abs(steps[axis]) * values.shape[axis], 1) + self.margin
        memory = fenced(self.offset + reach, values.dtype)
        array = np.lib.stride_tricks.as_strided(
            memory[start:], values.shape, [stride * values.itemsize for stride in strides]
        )
        array[...] = values
        return array


@dataclass(frozen=True)
class Argument:
    name: str
    value: object  # an array or a Python number
    layout: Layout = Layout()

    def fresh(self):
        is_array = isinstance(self.value, np.ndarray)
        return self.layout.arrange(self.value) if is_array else self.value

    def describe(self):
        if not isinstance(self.value, np.ndarray):
            return f"{self.name} = {self.value}"
        text = f"{self.name}: {self.value.dtype}{list(self.value.shape)}"
        if self.layout != Layout():
            text += f", {self.layout}"
        return text + (f" = {self.value.tolist()}" if self.value.size <= 12 else "")


@dataclass(frozen=True)
class Statement:
    target: str  # the one variable that later statements may use
    text: str


def mentions(text, name):
    return re.search(rf"\b{name}\b", text) is not None


@dataclass(frozen=True)
class Case:
    arguments: tuple
    statements: tuple
    results: tuple
    by: tuple = ()  # if any, the program gives a loss of its results, and its gradient by these
    schedule_seed: int = 0
    host_arch: str = ""  # empty for the widest that this processor has
    # Pairs of a size, or of a number's name, and what takes its place in a call before the one that
    # is compared. The code that is compiled for that call must be right for this one, or not used.
    earlier: tuple = ()
    is_complex: bool = False

    def settings(self):
        return {
            "GRIDFUSE_SCHEDULE_SEED": str(self.schedule_seed or ""),
            "GRIDFUSE_HOST_ARCH": self.host_arch,
        }

    def text(self, with_gradients=True):
        lines = [statement.text for statement in self.statements]
        returned = list(self.results)
        if self.by:
            real = "((1 - 0.5j) * {}).real".format if self.is_complex else str
            lines.append("loss = " + " + ".join(f"sum(sin({real(v)} + 1))" for v in returned))
            # A loss that depends on none of them would be refused.
            lines.append(f"loss = loss + sum({real(self.by[0])})")
            returned = ["loss"]
            if with_gradients:
                returned.append(f"*grad(loss, ({', '.join(self.by)},))")
        lines.append(f"return ({', '.join(returned)},)")
        parameters = ", ".join(argument.name for argument in self.arguments)
        return f"def f({parameters}):\n" + textwrap.indent("\n".join(lines), "    ") + "\n"

    def fresh_arguments(self):
        return [argument.fresh() for argument in self.arguments]

    def earlier_arguments(self):
        changes = dict(self.earlier)

        def changed(argument):
            if not isinstance(argument.value, np.ndarray):
                return changes.get(argument.name, argument.value)
            shape = [changes.get(size, size) for size in argument.value.shape]
            return argument.layout.arrange(np.resize(argument.value, shape))

        return list(map(changed, self.arguments))

    def describe(self):
        notes = [argument.describe() for argument in self.arguments]
        notes += [f"{name}={value}" for name, value in self.settings().items() if value]
        if self.earlier:
            notes.append(f"after a call with these changed: {dict(self.earlier)}")
        return "".join(f"# {note}\n" for note in notes) + self.text()
