"""Makes a failing case smaller, one step at a time, while it keeps failing."""

from dataclasses import replace

import numpy as np

from . import reference
from .case import Argument, Layout, mentions


def without_unused(case):
    needed, statements = " ".join(case.results), []
    for statement in reversed(case.statements):
        if mentions(needed, statement.target):
            statements.insert(0, statement)
            needed += " " + statement.text
    arguments = tuple(a for a in case.arguments if mentions(needed, a.name))
    by = tuple(a.name for a in arguments if a.name in case.by)
    return replace(case, arguments=arguments, statements=tuple(statements), by=by)


def with_statement_as_argument(case, position):
    """The statement's value is passed in, so all that led to it may go."""
    target = case.statements[position].target
    until = replace(case, statements=case.statements[: position + 1], results=(target,), by=())
    value = np.array(reference.run(until.text(), until.fresh_arguments())[0])
    return replace(
        case,
        arguments=(*(a for a in case.arguments if a.name != target), Argument(target, value)),
        statements=case.statements[:position] + case.statements[position + 1 :],
        by=(*case.by, target) if case.by and reference.kind_of(value) in "fc" else case.by,
    )


def with_shorter_axes(case, size, shorter):
    def cut(argument):
        if not isinstance(argument.value, np.ndarray):
            return argument
        box = tuple(slice(shorter if n == size else n) for n in argument.value.shape)
        return replace(argument, value=np.array(argument.value[box]))

    return replace(case, arguments=tuple(map(cut, case.arguments)))


def smaller_cases(case):
    for statement in case.statements:
        if case.results != (statement.target,):
            yield replace(case, results=(statement.target,))
    for k in range(len(case.results) if len(case.results) > 1 else 0):
        yield replace(case, results=case.results[:k] + case.results[k + 1 :])
    for position in reversed(range(len(case.statements))):
        if not any("grad(" in s.text for s in case.statements[: position + 1]):
            yield with_statement_as_argument(case, position)
    if case.schedule_seed:
        yield replace(case, schedule_seed=0)
    if case.earlier:
        yield replace(case, earlier=())
    if case.host_arch:
        yield replace(case, host_arch="")
    for k, argument in enumerate(case.arguments):
        if argument.layout != Layout():
            dense = replace(argument, layout=Layout())
            yield replace(case, arguments=(*case.arguments[:k], dense, *case.arguments[k + 1 :]))
    for size in sorted(
        {n for a in case.arguments for n in np.shape(a.value) if n > 2}, reverse=True
    ):
        yield with_shorter_axes(case, size, max(size // 2, 2))


def is_valid(case):
    scope = reference.exact_scope() | {"grad": lambda loss, x: x}
    try:
        reference.run(case.text(), case.fresh_arguments(), scope)
    except reference.REFUSALS:
        return False
    return True


def shrink(case, fails):
    for smaller in map(without_unused, smaller_cases(case)):
        if bool(smaller.by) == bool(case.by) and is_valid(smaller) and fails(smaller):
            return shrink(smaller, fails)
    return case
