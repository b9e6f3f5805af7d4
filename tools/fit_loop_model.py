"""Fit the shipped loop model: python -m tools.fit_loop_model DATA.

DATA holds the folders ``train`` and ``loops``, with the files that `tools.loops.published` names.
A run that is stopped goes on from its checkpoint when the same command is given again.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from hicsr_plugin.call.loop_model import LOOP_MODEL, LoopModel, write_model
from hicsr_plugin.core.limits import usable_cores
from hicsr_plugin.core.runner import running
from hicsr_plugin.networks.device import start_backend
from tools.loops.calibration import (
    fit_calibration,
    fit_sensitivity,
    real_cases,
    simulated_cases,
    typical_lengths,
)
from tools.shipped_models import loop_model_dependencies, write_record

STEPS, N_SIMULATED = 10_000, 150
CHECKPOINT = Path("training/loop_network.npz")


def calibrate(
    folder: Path, path: Path, header: dict[str, Any], weights: list[np.ndarray], n_simulated: int
) -> None:
    """Fit all that follows the network, and write the whole model to ``path``."""
    with tempfile.TemporaryDirectory() as scratch, running(None, False) as runner:
        # Until it is calibrated, the model takes the network's odds as they are.
        write_model(raw := Path(scratch) / "raw.npz", header | {"calibration": [0, 1, 0]}, weights)
        model = LoopModel.read(raw)
        real = list(real_cases(folder, model, runner))
        # One list alone misses most faint loops, so only maps with several can judge the odds.
        judged = [case for case in real if case.source and case.source.other_assays]
        calibration, listed = fit_calibration(
            [*judged, *simulated_cases(n_simulated, model, runner)]
        )
    curve = fit_sensitivity(real, calibration) | {"lengths": typical_lengths(folder)}
    fitted = {"calibration": calibration, "listed_shares": listed, "sensitivity": curve}
    write_model(path, header | fitted, weights)


def main(args: list[str] | None = None) -> None:
    """Train the network, calibrate it, and replace the shipped model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=STEPS, help="batches to train on")
    parser.add_argument("--simulated", type=int, default=N_SIMULATED, help="maps to calibrate on")
    parser.add_argument("--checkpoint", type=Path, default=CHECKPOINT)
    parser.add_argument("--output", type=Path, default=LOOP_MODEL)
    given = parser.parse_args(args)
    device = start_backend(usable_cores(), 1)
    from tools.loops.training import train

    # A CPU is kept busy by the network, so one thread makes its examples fast enough.
    workers = max(usable_cores() - 2, 1) if device.is_gpu else 1
    given.checkpoint.parent.mkdir(exist_ok=True)
    header, weights = train(given.data, given.steps, given.checkpoint, device, workers)
    calibrate(given.data, given.output, header, weights, given.simulated)
    write_record(given.output, loop_model_dependencies(given.output))


if __name__ == "__main__":
    main()
