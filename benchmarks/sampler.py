"""The sampler's speed in full iterations: python -m benchmarks.sampler."""

import time

import numpy as np

from benchmarks.paper import COVARIATES, SIDE, Case, simulate_case
from hicsr_plugin.core.runner import running
from hicsr_plugin.mixture.chains import Chains
from hicsr_plugin.mixture.fit import FitSetup, warm_up
from hicsr_plugin.mixture.sample import Sample
from hicsr_plugin.mixture.settings import Settings

CASE, SIZES = Case((0.5, 0.2, 0.3), False), (80_000, 1_000_000)
# The pixel updates in each timed run, and the number of such runs.
UPDATES, REPEATS = 5e7, 5


def seconds(chains: Chains, iterations: int) -> tuple[float, float]:
    """Return the wall time and the CPU time of a run."""
    wall, cpu = time.perf_counter(), time.process_time()
    chains.run(iterations)
    return time.perf_counter() - wall, time.process_time() - cpu


def measure(pixels: int, family: str) -> str:
    """Run the same chains on one thread and on two in turn, and compare the median times.

    An update is all that one iteration does for one pixel of one chain.
    """
    rng, settings = np.random.default_rng(0), Settings(len(CASE.shares), family)
    sample = Sample.of([simulate_case(CASE, rng) for _ in range(pixels // SIDE**2)], COVARIATES)
    iterations = round(UPDATES / pixels / settings.chains)
    with running(1, False) as one, running(2, False) as two:
        setups = [
            FitSetup(sample, settings, 3, np.random.default_rng(1), runner.share, lambda: None)
            for runner in (one, two)
        ]
        start = warm_up(FitSetup(sample, settings, 3, rng, two.share, lambda: None), 40)
        runs = [setup.chains(*start) for setup in setups]
        for chains in runs:
            chains.run(5, accept_all=True)
        times = [[seconds(chains, iterations) for chains in runs] for _ in range(REPEATS)]
    (wall, cpu), (shared_wall, _) = np.median(times, axis=0)
    rate = iterations * pixels * settings.chains / cpu / 1e6
    return f"{rate:.0f} M updates per CPU second; two threads {wall / shared_wall:.2f} times one"


def main() -> None:
    """Print a line for each size and family."""
    for pixels in SIZES:
        for family in ("poisson", "nb"):
            print(f"{pixels:,} pixels, {family}:", measure(pixels, family), flush=True)


if __name__ == "__main__":
    main()
