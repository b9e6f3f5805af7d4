"""Time the commands and their functions on simulated maps: python -m benchmarks.speed."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from hicsr_plugin import Recipe, call_loops, enhance_map, simulate_map

SIZES = {"500 bins": (1, 500), "300,000 bins": (20, 15_000)}


def command(name: str, *arguments: str | Path) -> str:
    """Run a console script, and return its time and peak memory."""
    words: Sequence[str | Path] = [Path(sys.executable).with_name(name), *arguments]
    start = time.perf_counter()
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, words)
    return f"{time.perf_counter() - start:.2f} s, {usage.ru_maxrss / 2**20:.2f} GB"


def main() -> None:
    """Print a line for each job."""
    print("--help:", command("hicEnhanceGAN", "--help"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size, (count, n_bins) in SIZES.items():
            low, deep, enhanced = (folder / f"{size}.{k}.cool" for k in ("low", "deep", "enhanced"))
            shape = ["--chromosomeCount", str(count), "--bins", str(n_bins), "--seed", "99"]
            jobs: dict[str, list[str | Path]] = {
                "hicSimulate": ["-o", low, *shape],
                "hicSimulate --depth 128": ["-o", deep, *shape],
                "hicEnhanceGAN --noBalance": ["-m", low, "-o", enhanced],
                "hicEnhanceGAN": ["-m", low, "-o", enhanced],
                "hicEnhanceGAN --report": ["-m", low, "-o", enhanced.with_suffix(".mcool")],
                "hicZipCall": ["-m", low],
                "hicZipCall --mode contacts": ["-m", low, "--maxDistance", "2000000"],
                "hicEvaluateEnhancement": [
                    "--deep",
                    deep,
                    "--low",
                    low,
                    "-m",
                    enhanced,
                    "-o",
                    folder / "a",
                ],
            }
            for job, arguments in jobs.items():
                print(f"{job}, {size}:", command(*job.split(), *arguments), flush=True)
        # A child's peak memory starts at its parent's, so the functions are timed last.
        enhance_map(simulate_map(folder / "warm.cool", Recipe(50)).counts)
        for size in SIZES:
            for function in (enhance_map, call_loops):
                start = time.perf_counter()
                function(folder / f"{size}.low.cool")
                print(
                    f"{function.__name__}, {size}: {time.perf_counter() - start:.2f} s", flush=True
                )


if __name__ == "__main__":
    main()
