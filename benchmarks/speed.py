"""Time every job on a small and a large map: python -m benchmarks.speed [PATTERN]."""

import re
import shlex
import sys

from benchmarks.timing import FOLDER, prepare, run

# Each runs on small.cool and on human.cool.
COMMANDS = (
    "hicEnhanceGAN -m {0}.cool",
    "hicEnhanceGAN -m {0}.cool -o out.cool --adapt",
    "hicEnhanceGAN -m {0}.cool -o out.cool --report",
    "hicEnhanceGAN -m {0}.mcool",
    "hicEnhanceGAN -m {0}.hic -o out.cool",
    "hicZipCall -m {0}.cool",
    "hicZipCall -m {0}.mcool --report",
    "hicZipCall -m {0}.hic",
    "hicZipCall -m {0}.cool --mode contacts --maxDistance 2000000",
    "hicEvaluateEnhancement --deep {0}_deep.cool --low {0}.cool -m {0}.enhanced.cool -o out",
    "hicTrainGAN -m {0}_deep.cool -o model.npz --adversarialSteps 0 --steps 100",
)
FUNCTIONS = (
    "enhance_map('{0}.cool')",
    "call_loops('{0}.cool')",
    "call_contacts('{0}.cool', max_distance=2000000)",
    "evaluate_maps('{0}_deep.cool', '{0}.cool', ['{0}.enhanced.cool'], 'out')",
)
OTHERS = (
    "hicEnhanceGAN --help",
    "hicZipCall --help",
    "hicSimulate -o out.cool --bins 500",
    "hicSimulate -o out.cool --bins 15000 --chromosomeCount 20",
    "hicZipCall -m human.cool --gc human.fa",
    "hicZipCall -m human.cool --accessibility human.bw",
    "hicZipCall -m fly.cool --mode contacts",
    "hicEnhanceGAN -m contigs.cool -o out.cool",
    "hicZipCall -m contigs.cool",
    "hicZipCall -m contigs.cool --mode contacts",
    "hicEnhanceGAN -m human_1kb.cool -o out.cool",
    "hicZipCall -m human_1kb.cool",
)
# A function is timed once a call on the small map has loaded all that it needs.
SCRIPT = "import timeit, hicsr_plugin as h; h.{}; print(timeit.timeit(lambda: h.{}, number=1))"
INPUT = r"\b(?:small|human|fly|contigs)\w*\.(?:m?cool|hic|fa|bw)\b"


def main(pattern: str = "") -> None:
    """Print a line for each job that matches the pattern."""
    jobs = {job.format(size): job for size in ("small", "human") for job in COMMANDS + FUNCTIONS}
    for job, form in (jobs | dict(zip(OTHERS, OTHERS, strict=True))).items():
        if not re.search(pattern, job):
            continue
        prepare(*re.findall(INPUT, job))
        for earlier in FOLDER.glob("model.*"):  # Training would resume from them.
            earlier.unlink()
        if form in FUNCTIONS:
            script = SCRIPT.format(form.format("small"), job)
            print(
                f"{job}: {float(run(f'python -c {shlex.quote(script)}').output):.2f} s", flush=True
            )
        else:
            print(f"{job}: {run(job)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
