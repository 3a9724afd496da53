"""Compares random programs for as long as asked, and shrinks each failure to a few lines.

python -m tests.differential --seconds 600 --jobs 8
"""

import argparse
import itertools
import math
import multiprocessing
import os
import random
import sys
import time
import warnings
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait

from .. import conftest
from .compare import disagreement
from .generate import generate
from .shrink import shrink
from .survey import summary, survey
from .worker import Lost, Worker

# A survey repeats all the passes, so only one program in this many has one.
SURVEYED = 10
# How long after the end of the run a failure may still be shrunk.
GRACE_SECONDS = 15

worker = Worker()  # each job has its own copy


def failure_of(case, device):
    try:
        failure = worker.run(disagreement, case, device)
    except Lost as lost:
        return str(lost)
    if device == "cuda" and "CUDA error" in (failure or ""):
        worker.stop()  # a GPU's context does not recover from a bad access
    return failure


def shrunk(case, device, failure, end):
    def fails_alike(case):
        in_time = time.monotonic() < end + GRACE_SECONDS
        return in_time and (failure_of(case, device) or "")[:7] == failure[:7]

    if failure != "hung":
        case = shrink(case, fails_alike)
        failure = failure_of(case, device) or f"{failure} (but not every time)"
    return f"on {device}: {failure}\n{case.describe()}"


def try_seed(seed, options):
    """A description of what failed or None, and what the program reached."""
    case, reached = generate(seed, options.elements), set()
    for device in options.device or conftest.DEVICES:
        if failure := failure_of(case, device):
            return f"seed {seed} {shrunk(case, device, failure, options.end)}", reached
        if seed % SURVEYED == 0 and device != "interpreter":
            reached |= worker.run(survey, case, device)
    return None, reached


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, help="default: 60, unless --programs is given")
    parser.add_argument("--programs", type=int, help="stop after this many")
    parser.add_argument("--jobs", type=int, default=1, help="how many programs to try at once")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first seed")
    parser.add_argument("--device", action="append", choices=conftest.DEVICES)
    parser.add_argument("--elements", type=int, default=0, help="the least in the first array")
    parser.add_argument("--failures", type=int, default=10, help="stop after this many")
    options = parser.parse_args()
    options.end = time.monotonic() + (options.seconds or (math.inf if options.programs else 60))
    return options


def main():
    options = parse_options()
    warnings.simplefilter("ignore")
    conftest.load_stand_in()
    # No program comes twice, so caches would only cost time.
    os.environ.update(GRIDFUSE_CACHE_DIR=os.devnull, CUDA_CACHE_DISABLE="1")

    seeds = itertools.islice(itertools.count(options.seed), options.programs)
    running, tried, failures, reached = set(), 0, 0, Counter()
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as jobs:
        while True:
            if failures < options.failures and time.monotonic() < options.end:
                for seed in itertools.islice(seeds, 2 * options.jobs - len(running)):
                    running.add(jobs.submit(try_seed, seed, options))
            if not running:
                break
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for failure, found in (future.result() for future in done):
                tried += 1
                reached.update(found)
                if failure:
                    failures += 1
                    print(failure, flush=True)
                if tried % 1000 == 0:
                    print(f"{tried} programs so far", flush=True)
    if reached:
        print(f"Reached by every {SURVEYED}th program:\n{summary(reached)}")
    print(f"{tried} programs from seed {options.seed}: {failures} failed")
    return int(failures > 0)


sys.exit(main())
