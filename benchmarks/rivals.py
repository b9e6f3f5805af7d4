"""Time both commands beside other tools, on two threads: python -m benchmarks.rivals [PEERS].

PEERS is the ``bin`` folder of an environment with chromosight, Mustache and cooltools.
"""

import shlex
import sys
from pathlib import Path

from benchmarks.timing import FOLDER, prepare, run

BAND_PIXELS = 302_900 * 201
PEERS = (
    "chromosight detect --threads 2 --no-plotting human.cool chromosight",
    "cooltools dots -p 2 -o dots.tsv human.cool expected.tsv",
    "mustache -f human.cool -r 10kb -p 2 -o mustache.tsv",
)


def main(peers: str | None = None) -> None:
    """Print a line for each tool. A peer is stopped once another has been faster."""
    prepare("human.cool")
    forward = float(run("python -m benchmarks.forward").output) * BAND_PIXELS
    print(f"hicGAN's generator, forward pass alone: {forward:.0f} s")
    for job in ("hicEnhanceGAN", "hicEnhanceGAN --noBalance"):
        ours = run(f"{job} -t 2 -m human.cool")
        print(f"{job}: {ours}, {forward / ours.seconds:.1f} times as fast", flush=True)

    ours, fastest = run("hicZipCall -t 2 -m human.cool"), 3600.0
    print(f"hicZipCall: {ours}", flush=True)
    if peers is None:
        return
    folder = shlex.quote(str(Path(peers).absolute()))
    if not (FOLDER / "expected.tsv").exists():
        run(f"{folder}/cooltools expected-cis -p 2 -o expected.tsv human.cool")
    for job in PEERS:
        theirs = run(f"{folder}/{job}", fastest)
        fastest = min(fastest, theirs.seconds)
        print(f"{job}: {theirs}", flush=True)
    print(f"hicZipCall is {fastest / ours.seconds:.1f} times as fast as the fastest")


if __name__ == "__main__":
    main(*sys.argv[1:])
