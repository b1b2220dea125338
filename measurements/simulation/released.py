"""The statistics of 0.3.0, taken from this repository's history, at a fixed runCount."""

import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from random import Random
from types import ModuleType

from simulation.worlds import Chances, pass_or_fail

COMMIT = "c0c76ec"


@cache
def _intervals() -> ModuleType:
    for name in ("permutation", "intervals"):
        line = ["git", "show", f"{COMMIT}:loopscore/report/{name}.py"]
        source = subprocess.check_output(line, cwd=Path(__file__).parent, text=True)
        module = sys.modules[f"released_{name}"] = ModuleType(f"released_{name}")
        exec(source.replace("loopscore.report.", "released_"), vars(module))
    return module


def is_found(random: Random, pair: Sequence[Chances], runs: int, rivals: int, margin: float | None) -> bool:
    """`better` or, with a margin, `equivalent`."""
    strata = [
        [[pass_or_fail(random, chance) for _ in range(runs)] for chance in (ours, theirs)]
        for theirs, ours in zip(*pair, strict=True)
    ]
    sample, level = _intervals().Sample(strata, [(0, 1)] * len(strata)), 0.04 / rivals
    if not margin:
        return sample.difference > 0 and sample.p <= level
    low, high = sample.interval(level, level, sample.p <= level)
    return -margin < low and high < margin
