"""Time one Python contender in this process: `python -m suite.child CASE CONTENDER SEED SCALE`."""

import ctypes
import gc
import re
import sys
import time
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from suite.cases import CASES
from suite.workloads import make

BUDGET_S = 1.0  # after its first call, a contender is repeated for this long
SLOW_S = 3.0  # a peer whose first call takes longer is run once
COMPILED = ("linkfit", "firthmodels")  # a first call may compile, so is never the only one
NOT_INSTALLED = 3  # the exit status
FIELDS = ("seconds", "first_seconds", "cpu_seconds", "memory_mb", "repeat_memory_mb")
STATUS, RESET = Path("/proc/self/status"), Path("/proc/self/clear_refs")


def high_water(status=STATUS):
    return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 1024


def timed(run):
    start, cpu = time.perf_counter(), time.process_time()
    answer = run()
    return time.perf_counter() - start, time.process_time() - cpu, answer


def watched(run):
    """`timed`, and the most memory in use during the call beyond what was in use before it."""
    if not RESET.exists():
        return timed(run), np.nan
    gc.collect()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # reusing freed memory would go unseen
    RESET.write_text("5")
    before = high_water()
    return timed(run), high_water() - before


def measure(contender, problem, compiled):
    def prepared():  # on a new frame each time, so that nothing can be remembered
        return contender(replace(problem, data=problem.data.copy()))

    run = prepared()
    print("ready", flush=True)
    call, memory = watched(run)
    calls, again = [call], np.nan
    if compiled or call[0] < SLOW_S:
        deadline = time.perf_counter() + BUDGET_S
        call, again = watched(prepared())
        calls.append(call)
        while time.perf_counter() < deadline:
            calls.append(timed(prepared()))
    seconds, cpu, answers = zip(*calls, strict=True)
    if (left := Path("status")).exists():  # the work was done by a command: count all of it
        memory, again, cpu = high_water(left), np.nan, [np.nan]
        left.unlink()
    return np.r_[min(seconds), seconds[0], min(cpu), memory, again, np.ravel(answers[-1])]


def main(name, who, seed, scale):
    case = CASES[name]
    module = import_module("suite.doors" if who.startswith("linkfit") else "suite.peers")
    contender = getattr(module, who)
    if case.method and who == "linkfit":
        contender = partial(module.method, case.method)
    try:
        problem = make(case.spec, int(seed), float(scale))
        measure(contender, problem, who.startswith(COMPILED)).tofile("outcome")
    except ModuleNotFoundError as error:
        if who == "linkfit" or error.name.startswith("linkfit"):
            raise
        sys.exit(NOT_INSTALLED)


if __name__ == "__main__":
    main(*sys.argv[1:])
