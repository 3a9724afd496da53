#!/usr/bin/env python3
"""Times the library and the language beside NumPy and PyTorch, and prints the worst ratios first.

    PYTHONPATH=build/python python3 benchmarks/width/run.py --only cumsum scans --sizes large

A ratio is the peer's time over gridfuse's. The peer is NumPy for what NumPy can do on the CPU, and
otherwise eager PyTorch. Every case is first compiled and checked against its peer, in parallel.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import statistics
import sys
import time
import warnings
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import inputs
import numpy as np
import systems
import torch
from cases import MODES, Case, Line, read_lines

Times = dict[str, float | None]
PEERS = ("numpy", "pytorch")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )

    def some_of(flag: str, choices: Iterable[str], default: Iterable[str] | None = None) -> None:
        parser.add_argument(flag, nargs="+", choices=list(choices), default=[*(default or choices)])

    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--only", nargs="+", metavar="TEXT", help="groups, or parts of lines")
    some_of("--modes", MODES)
    some_of("--sizes", inputs.SIZES, ("tiny", "middling", "large"))
    some_of("--types", inputs.TYPES)
    some_of("--layouts", inputs.LAYOUTS)
    some_of("--through", ("python", "c", "command"), ["python"])
    parser.add_argument("--seconds", type=float, default=0.01, help="for each timing")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="to compile")
    parser.add_argument("--show", type=int, metavar="N", help="print only the worst N")
    parser.add_argument("--json", type=Path, help="write every time here")
    parser.add_argument("--peers-from", type=Path, help="reuse the peers' times of such a file")
    parser.add_argument("--one-peer", action="store_true", help="skip PyTorch where NumPy is timed")
    parser.add_argument("--check", action="store_true", help="compile and check, but time nothing")
    return parser.parse_args()


def versions(options: argparse.Namespace) -> list[Case]:
    """The chosen cases that need a compile each: one size stands for all."""

    def is_chosen(line: Line) -> bool:
        return not options.only or any(x == line.group or x in line.text for x in options.only)

    size = "tiny" if options.sizes == ["tiny"] else "middling"
    lines = filter(is_chosen, read_lines())
    return [
        Case(line, mode, size, float_type, layout)
        for line, mode, float_type, layout in itertools.product(
            lines, options.modes, options.types, options.layouts
        )
        if line.variables or float_type == options.types[0]
        if mode == "forward" or (line.differentiable and line.variables and line.in_pytorch)
    ]


def prepare(device: str, case: Case) -> str | None:
    """Fills the disk cache. Returns what is wrong, or "" if there is nothing to time."""
    torch.set_num_threads(1)
    try:
        return compare(case, device)
    except Exception as error:  # one broken case should not cost the whole table
        return repr(error)[:200]


def compare(case: Case, device: str) -> str | None:
    def on_host(result: object) -> list[np.ndarray]:
        parts = [x.detach().cpu() if torch.is_tensor(x) else x for x in systems.leaves(result)]
        return [np.asarray(part) for part in parts]

    if case.mode == "gradient":
        (result,) = on_host(systems.in_pytorch(replace(case, mode="forward"), device)())
        if result.dtype.kind != "f":
            return ""
    peer = systems.in_numpy(case, device) or systems.in_pytorch(case, device)
    if peer is None:
        return ""
    results = on_host(systems.in_gridfuse(case, device)())
    for ours, theirs in zip(results, on_host(peer()), strict=True):
        if ours.shape != theirs.shape:
            return f"the shape is {ours.shape}, and the peer's {theirs.shape}"
        error = np.linalg.norm(ours.astype(float) - theirs)
        if not error <= 1e-3 * np.linalg.norm(theirs.astype(float)):
            return f"differs from the peer's result by {error:.1e}"
    return None


def ratio(times: Times, interface: str) -> float | None:
    ours = times[interface]
    return ours and (times["numpy"] or times["pytorch"]) / ours


def report(table: dict[Case, Times], options: argparse.Namespace) -> None:
    first, columns = options.through[0], [*options.through, *PEERS]
    rows = sorted((x for x in table if table[x][first]), key=lambda x: ratio(table[x], first))
    print(f"{'ratio':>7}{''.join(f'{name:>10}' for name in columns)}  (microseconds)")
    for case in rows[: options.show]:
        cells = [f"{t * 1e6:10.1f}" if (t := table[case][x]) else f"{'':10}" for x in columns]
        print(f"{ratio(table[case], first):7.2f}{''.join(cells)}  {case}")

    def summarise(label: str, cases: Iterable[Case], interface: str = first) -> None:
        if ratios := [r for case in cases if (r := ratio(table[case], interface))]:
            mean, slower = statistics.geometric_mean(ratios), sum(r < 1 for r in ratios)
            print(f"{label:12}{mean:7.2f}x, slower in {slower} of {len(ratios)}")

    print("\ngeometric means")
    for key in (lambda x: x.line.group, lambda x: x.mode, lambda x: x.size):
        for label in dict.fromkeys(map(key, table)):
            summarise(label, (case for case in table if key(case) == label))
    for interface in options.through:
        summarise(f"all, {interface}", table, interface)


def main() -> int:
    options = parse_options()
    warnings.simplefilter("ignore")
    chosen = versions(options)
    # Forked before anything here has started threads or touched a GPU.
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
        faults = dict(zip(chosen, pool.map(partial(prepare, options.device), chosen)))
    for case, fault in faults.items():
        if fault:
            print(f"{case}: {fault}", flush=True)
    sound = [case for case in chosen if faults[case] is None]
    if options.check:
        print(f"{len(sound)} cases agree with their peers")
        return any(faults.values())

    table: dict[Case, Times] = {replace(x, size=size): {} for size in options.sizes for x in sound}
    earlier = json.loads(options.peers_from.read_text()) if options.peers_from else {}
    # One system at a time, since each leaves its threads spinning for a while.
    for name in [*options.through, *PEERS]:
        for case, times in table.items():
            if name in PEERS and str(case) in earlier:
                times[name] = earlier[str(case)][name]
            elif options.one_peer and times.get("numpy"):
                times[name] = None
            else:
                times[name] = systems.TIMERS[name](case, options.device, options.seconds)
        time.sleep(0.1)
    if options.json:
        options.json.write_text(json.dumps(earlier | {str(x): table[x] for x in table}, indent=1))
    report(table, options)
    return any(faults.values())


if __name__ == "__main__":
    sys.exit(main())
