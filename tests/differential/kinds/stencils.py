"""Chains of stencils, and time loops over them."""

from .parts import FLOATS, INTEGERS, along, block, float_term, kind, mixed


def neighbours(b, name, reach):
    """A weighted sum of slices of `name`, each `reach` shorter at both ends."""
    terms = []
    for _ in range(b.between(2, 5)):
        shifts = [b.between(-r, r) for r in reach]
        box = [f"{r + s}:{s - r or ''}" for r, s in zip(reach, shifts, strict=True)]
        terms.append(f"{b.choice(0.25, 0.125, -0.2)} * {name}[{', '.join(box)}]")
    return " + ".join(terms)


def reaches(b, x):
    return [b.choice(0, 1, 1, 1, 2) for _ in b.value(x).shape]


def same_size_stencil(b, x, name):
    """A stencil of `name`, which has the shape of `x`."""
    reach = reaches(b, x)
    mode = b.choice("constant", "constant", "edge", "wrap", "reflect")
    return neighbours(b, f"pad({name}, {tuple((r, r) for r in reach)}, mode='{mode}')", reach)


def step_count(b):
    return b.choice("n", "n + 3", "2 * n + 1", "4 * n + 2", b.between(1, 19))


@kind(4)
def stencils(b, v):
    x = b.pick(FLOATS, rank=1)
    lines = [f"{v} = {x}"]
    for _ in range(b.between(1, 4)):
        lines.append(f"{v} = {neighbours(b, v, reaches(b, x))}")
        if b.chance(0.4):
            lines.append(f"{v} = {float_term(b, v)}")
    return "\n".join(lines)


@kind(3)
def stencil_graph(b, v):
    """Stages that each read two earlier ones, so that a stage has several readers and halos."""
    x = b.pick(FLOATS, rank=2)
    stages, lines = [x], []
    for k in range(b.between(2, 4)):
        first, second = same_size_stencil(b, x, stages[-1]), b.choice(*stages)
        if b.chance(0.4):
            second = f"({same_size_stencil(b, x, second)})"
        stages.append(f"stage{k}")
        lines.append(f"stage{k} = ({first}) {b.choice('+', '-', '* 0.5 *')} {second}")
    return "\n".join([*lines, f"{v} = {b.choice('{}', 'sum({}, axis=0)').format(stages[-1])}"])


def time_step(b, x, u):
    reach = reaches(b, x)
    inside = ", ".join(f"{r}:{-r or ''}" for r in reach)
    return b.choice(
        [f"{u}[{inside}] = {neighbours(b, u, reach)}"],
        [f"{u}[{inside}] += {neighbours(b, u, reach)}", f"{u}[0] = 0.5 * {u}[-1]"],
        [f"{u}[{inside}] = {neighbours(b, u, reach)}", f"{u}[{along(b.axis(x), -1)}] = 0.25"],
        [f"{u}[{inside}] = {neighbours(b, u, reach)} + 0.1 * {x}[{inside}]"],
        [f"{u} = {same_size_stencil(b, x, u)}"],
        [f"{u} = 0.5 * roll({u}, 1, {b.axis(x)}) - 0.25 * roll({u}, -1, {b.axis(x)})"],
        [f"{u} = {mixed(b, f'tanh({u})', x)}"],
        [f"{u} = {u} - 0.5 * mean({u} * tanh({x}))"],
    )


@kind(5)
def time_loop(b, v):
    x = b.pick(FLOATS, rank=1)
    start, body = [f"{v} = copy({x})"], time_step(b, x, v)
    if b.chance(0.3):
        start.append(f"other = 0.5 * {x}")
        body += [*time_step(b, x, "other"), f"{v}, other = other, {v}"]
    elif b.chance(0.3):
        body.append(block(f"if {b.choice('t % 2 == 0', f'sum({v}) > 0')}:", [f"{v} = -{v}"]))
    elif b.chance(0.2):
        body.insert(0, block(f"if sum({v}) > 1:", [b.choice("break", "continue")]))
    return "\n".join([*start, block(f"for t in range({step_count(b)}):", body)])


@kind(2)
def coupled_fields(b, v):
    x = b.pick(FLOATS, rank=1)
    reach = reaches(b, x)
    inside = ", ".join(f"{r}:{-r or ''}" for r in reach)
    body = b.choice(
        [
            f"{v}[{inside}] -= {neighbours(b, 'other', reach)}",
            f"other[{inside}] += {neighbours(b, v, reach)}",
        ],
        [f"{v}, other = {same_size_stencil(b, x, v)} - 0.5 * other, {v}"],
        [f"{v}, other = {same_size_stencil(b, x, 'other')}, {same_size_stencil(b, x, v)}"],
    )
    loop = block(f"for t in range({step_count(b)}):", body)
    return f"{v}, other = copy({x}), 0.5 * {x}\n{loop}\n{v} = {v} {b.choice('', '+ other')}"


@kind(2)
def sources_and_probes(b, v):
    """A time loop that also writes or records a point or a row in each step."""
    x = b.pick(FLOATS, rank=2, least=1)

    def place():
        ends = [b.choice(0, -1, f"{x}.shape[{d}] // 2", f"t % {x}.shape[{d}]") for d in (0, 1)]
        return b.choice("{0}, {1}", "{0}", ":, {1}", "1:-1, {1}").format(*ends)

    source, probe, count = place(), place(), step_count(b)
    body = [
        f"u = {same_size_stencil(b, x, 'u')}",
        f"u[{source}] {b.choice('+=', '=', '*=')} {b.choice('0.25 * s', f'tanh({x}[{source}])')}",
        f"{v}[{b.choice('t', '-1 - t')}] = u[{probe}]",
    ]
    start = f"u, {v} = {x}, zeros(({count}, *{x}[{probe.replace('t %', '0 %')}].shape), {x}.dtype)"
    end = b.choice("", f"\n{v} = u", f"\n{v} = u + sum({v})")
    return f"{start}\n{block(f'for t in range({count}):', body)}{end}"


@kind(2)
def automaton(b, v):
    """Steps of a stencil on masks or integers, which fill more lanes than floats do."""
    x = b.pick(FLOATS + INTEGERS, rank=1, least=1)
    dtype = b.choice("bool", "uint8", "int8", "int16", "uint32")
    near = [f"roll({v}, {b.choice(-1, 1, 2)}, {b.axis(x)})" for _ in range(3)]
    if b.chance(0.5):
        padded = f"pad({v}, 1, mode='{b.choice('constant', 'edge')}')"
        boxes = [[b.choice(":-2", "1:-1", "2:") for _ in b.value(x).shape] for _ in near]
        near = [f"{padded}[{', '.join(box)}]" for box in boxes]
    rule = b.choice("{} ^ ({} | {})", "({} + {}) * {}", "maximum({}, {}) ^ {}").format(*near)
    steps = b.choice(block(f"for _ in range({step_count(b)}):", ["{0}"]), "{0}\n{0}\n{0}")
    return f"{v} = ({x} > 0).astype('{dtype}')\n" + steps.format(f"{v} = {rule}")


def inner_gradient(b, v):
    """Only for programs that are not compared with NumPy, which has no `grad`."""
    x = b.pick(FLOATS, rank=1)
    energy = f"sum(sin({neighbours(b, v, reaches(b, x))}))"
    line = f"{v} = {v} - 0.25 * grad({energy}, {v})"
    return f"{v} = 1.5 * {x}\n" + b.choice(line, block("for _ in range(n):", [line]))
