"""A call's arguments, on their way from Python to the extension."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ._arrays import arrays_in, leaves, replace_arrays
from ._errors import CallError

if TYPE_CHECKING:
    from ._function import Function


class Call(NamedTuple):
    function: Function
    values: tuple[Any, ...]
    keywords: tuple[str | None, ...]
    """One for each value: None where it is positional."""
    out: Any = None
    stream: int = 0
    """Of arrays other than PyTorch's, whose current stream the extension finds by itself."""

    def arrays(self) -> list[Any]:
        return arrays_in(self.values)

    def with_arrays(self, arrays: list[Any] | tuple[Any, ...]) -> Call:
        return Call(self.function, replace_arrays(self.values, arrays), *self[2:])

    def given_results(self, count: int) -> list[Any]:
        """For each of `count` results, its array in `out`, or None."""
        given = [None] * count if self.out is None else leaves(self.out)
        if len(given) != count:
            raise CallError(f"out has {len(given)} arrays, but there are {count} results")
        return given

    def invoke(
        self,
        action: Literal["run", "shapes", "explain", "bench", "partition"],
        detail: str = "text",
    ) -> Any:
        """`detail` is the format for "explain", and the chunks for "partition"."""
        return self.function._invoke(
            action, self.values, self.keywords, self.out, self.stream, detail
        )

    def shapes(self) -> tuple[Any, tuple[bool, ...]]:
        """The results as views without data, and whether each of `arrays()` is assigned into."""
        results, written = self.function._invoke("shapes", self.values, self.keywords)
        return results, written
