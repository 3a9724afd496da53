"""Loops and branches nested at random, round statements on two grids, a total and a count."""

from .formulas import condition, formula
from .parts import FLOATS, along, block, kind


class Body:
    """`p` and `q` are grids of one shape, `total` is a scalar, and `count` a number."""

    def __init__(self, b, x):
        self.b, self.x = b, x

    def assignment(self, counters):
        b = self.b
        target, source = b.choice("p", "q"), b.choice("p", "q", "x")
        axis = b.axis(self.x)
        size = f"x.shape[{axis}]"
        atoms = [*counters, *counters, "n", "count"]
        one, other = (along(axis, f"{formula(b, atoms, 1)} % {size}") for _ in range(2))
        point = ", ".join(
            f"{formula(b, atoms, 1)} % x.shape[{k}]" for k in range(b.value(self.x).ndim)
        )
        edge = b.choice(1, 2, "n", *counters)
        part = along(axis, b.choice(f"{edge}:", f":{edge}", f"{edge}::2", f"{edge}:{edge} + 2"))
        later, earlier = along(axis, "1:"), along(axis, ":-1")
        return b.choice(
            f"{target} = 0.5 * {source} - 0.25 * {target}",
            f"{target} = tanh(p * q + x)",
            f"{target} *= {b.choice('0.5', 'cos(total)', f'cos({source}[{point}])')}",
            f"{target} -= 0.5 * mean({source}, axis={axis}, keepdims=True)",
            f"{target}[{one}] = 0.5 * {source}[{other}] + 0.25",
            f"{target}[{one}] -= 0.5 * sin({source}[{other}])",
            f"{target}[{point}] = {b.choice('sin(total)', '0.5', f'-{source}[{point}]')}",
            f"{target}[{part}] = 0.5 * flip({source}, {axis})[{part}]",
            f"{target}[{later}] = 0.5 * ({source}[{earlier}] - {target}[{later}])",
            f"{target}[{earlier}] = {source}[{later}]",
            f"{target}[{source} > 0.5] = -0.25",
            f"p[{one}], q[{other}] = copy(q[{other}]), copy(p[{one}])",
            f"row = {target}[{along(axis, '0:1')}]\n{target} *= 0.75\nrow += 0.125",
            f"total = 0.5 * total + {b.choice(f'{source}[{point}]', f'mean({source}[{one}])')}",
            f"count = int({formula(b, atoms, 1)} + 1) % 7",
            "p, q = q, p",
        )

    def test(self, counters):
        b = self.b
        origin = ", ".join("0" for _ in b.value(self.x).shape)
        numbers = condition(b, [*counters, *counters, "n", "count"])
        return b.choice(numbers, numbers, "total > 0", f"p[{origin}] > 0", "any(q > 1)")

    def statement(self, counters, depth):
        b = self.b
        if depth == 0 or b.chance(0.5):
            if counters and b.chance(0.1):
                return block(f"if {self.test(counters)}:", [b.choice("break", "continue")])
            return self.assignment(counters)
        if b.chance(0.35):
            headings = [f"if {self.test(counters)}:"]
            headings += [f"elif {self.test(counters)}:"] * b.chance(0.2) + ["else:"] * b.chance(0.5)
            return "\n".join(block(line, self.lines(counters, depth - 1)) for line in headings)
        return self.loop(counters, depth)

    def loop(self, counters, depth):
        b, counter = self.b, f"i{depth}"
        lines = self.lines([*counters, counter], depth - 1)
        if b.chance(0.2):
            heading = f"while {counter} < n and ({counter} < 1 or {self.test(counters)}):"
            return f"{counter} = 0\n" + block(heading, [f"{counter} += 1", *lines])
        span = b.choice(
            "n", "n", "2", "3", "1, n + 2, 2", "n, 0, -1", "minimum(len(x), 6)", *counters
        )
        return block(f"for {counter} in range({span}):", lines)

    def lines(self, counters, depth):
        return [self.statement(counters, depth) for _ in range(self.b.between(1, 3))]


@kind(8)
def nested_blocks(b, v):
    x = b.pick(FLOATS, rank=1, least=1)
    body = Body(b, x)
    start = "p, q, total, count = copy(x), 0.5 * x, 0 * max(x), 0"
    lines = [start, *body.lines([], 1)[: b.between(0, 1)], body.loop([], b.choice(1, 1, 2))]
    result = b.choice("p", "q", "p + q", "p - q * total", "p * count + total")
    function = block(f"def blocks_{v}(x, n):", [*lines, f"return {result}"])
    return f"{function}\n{v} = blocks_{v}({x}, n)"
