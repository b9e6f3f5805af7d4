"""The training loop: steps, validation, the best weights so far, and checkpoints."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any, Protocol

import keras
import numpy as np

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.runner import prefetched
from hicsr_plugin.networks.examples import Batch
from hicsr_plugin.networks.files import load_archive, save_archive

log = logging.getLogger(__name__)

# A phase has diverged if it never beat its start, and ends with this many times that error.
DIVERGED = 2.0


class Phase(Protocol):
    """A part of training that has one loss, such as the likelihood or the adversarial phase."""

    name: str
    steps: int
    network: keras.Model
    """The network that the phase trains. The best weights of earlier phases are in place."""
    group: str
    """The name of that network in a model file."""

    @property
    def draw(self) -> Callable[[int], Batch]:
        """Makes the batch of a step. It runs in a worker, so it must not hold a network."""

    def step(self, batch: Batch, index: int) -> Mapping[str, float]:
        """Train on one batch, and return the losses."""

    def validate(self) -> float:
        """Return the generator's error on held-out data."""

    def variables(self) -> Sequence[keras.Variable]:
        """Return what a checkpoint must hold, besides the phase's network."""


@dataclass(frozen=True)
class Plan:
    """The phases that train a new model, and what its file must say of it."""

    phases: list[Phase]
    header: dict[str, Any]
    stored: Sequence[str] = ("generator",)
    """The networks that are trained well enough to go into the model file."""


@dataclass
class Progress:
    """How far training has come, and each phase's weights of lowest validation error."""

    history: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, list[np.ndarray]] = field(default_factory=dict)

    def rows(self, phase: str) -> list[dict[str, Any]]:
        """Return the history of one phase. Its first row is the state before any step."""
        return [row for row in self.history if row["phase"] == phase]

    def best_row(self, phase: str) -> dict[str, Any]:
        """Return a phase's row of lowest validation error, which may be its start."""
        return min(reversed(self.rows(phase)), key=itemgetter("validation"))


@dataclass(frozen=True)
class Trainer:
    """Runs phases in turn. ``identity`` is what a checkpoint must match to be resumed."""

    checkpoint: Path
    identity: Mapping[str, Any]
    report_every: int
    workers: int
    hardware: str
    is_pretrained: bool = False
    """Whether the generator is of use even if training cannot improve it."""

    def run(self, phases: Sequence[Phase]) -> Iterator[Progress]:
        """Train from the checkpoint if there is one, and yield the progress at each checkpoint."""
        progress = self._resume(phases)
        for number, phase in enumerate(phases):
            if not progress.rows(phase.name):
                self._record(progress, phase, 0, [])
            remaining = range(progress.rows(phase.name)[-1]["step"], phase.steps)
            losses = []
            batches = prefetched(phase.draw, remaining, self.workers)
            for index, batch in zip(remaining, batches, strict=True):
                losses.append(phase.step(batch, index))
                if (index + 1) % self.report_every == 0 or index + 1 == phase.steps:
                    self._record(progress, phase, index + 1, losses)
                    self._save(progress, phase)
                    losses = []
                    if number > 0 or not self._has_diverged(progress, phase):
                        yield progress
            if number == 0 and self._has_diverged(progress, phase):
                raise self._diverged(phase.steps)
            phase.network.set_weights(progress.best[phase.name])
        if step := progress.best_row(phases[0].name)["step"]:
            log.info("Keeping %s step %d, which validates best", phases[0].name, step)
        else:
            log.warning("Training did not improve on its start, so the model is left as it was")
        yield progress

    def _has_diverged(self, progress: Progress, phase: Phase) -> bool:
        """Return whether a run from random weights has only made them worse."""
        start, *_, last = progress.rows(phase.name)
        is_worse = last["validation"] > DIVERGED * start["validation"]
        return is_worse and progress.best_row(phase.name) is start and not self.is_pretrained

    def _diverged(self, step: int) -> InputError:
        return InputError(
            f"training diverged by step {step}; start again at a lower rate, with another output "
            f"name or without {self.checkpoint}"
        )

    def _record(
        self, progress: Progress, phase: Phase, step: int, losses: list[Mapping[str, float]]
    ) -> None:
        """Validate, add a row to the history, and keep the weights if they are the best so far."""
        figures = {
            name: float(np.mean([row[name] for row in losses])) for name in (losses or [{}])[0]
        }
        figures["validation"] = phase.validate()
        weights = phase.network.get_weights()
        if not all(np.isfinite(values).all() for values in (*figures.values(), *weights)):
            raise self._diverged(step)
        row = {"phase": phase.name, "step": step, **figures, "hardware": self.hardware}
        progress.history.append(row)
        if progress.best_row(phase.name) is row:
            progress.best[phase.name] = weights
        text = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
        log.info("%s step %d of %d: %s", phase.name, step, phase.steps, text)

    def _save(self, progress: Progress, phase: Phase) -> None:
        groups = {f"best {name}": weights for name, weights in progress.best.items()}
        groups["generator"] = phase.network.get_weights()
        groups["phase"] = [variable.numpy() for variable in phase.variables()]
        header = {"identity": self.identity, "history": progress.history}
        save_archive(self.checkpoint, "checkpoint", header, groups)

    def _resume(self, phases: Sequence[Phase]) -> Progress:
        if not self.checkpoint.exists():
            return Progress()
        header, groups = load_archive(self.checkpoint, "checkpoint")
        changed = [
            key for key, value in self.identity.items() if header["identity"].get(key) != value
        ]
        is_old = header["format_version"] == 1 and phases[0].name == "likelihood"
        if is_old:
            _drop_old_adversarial_phase(header, groups)
        last = header["history"][-1]
        current = [phase for phase in phases if phase.name == last["phase"]]
        # The phase under way may be given more steps, but a finished one must keep its length.
        reached = {row["phase"]: row["step"] for row in header["history"]}
        planned = {phase.name: phase.steps for phase in phases}
        planned[last["phase"]] = min(planned.get(last["phase"], 0), last["step"])
        changed += [f"{name} steps" for name, step in reached.items() if planned.get(name) != step]
        if changed:
            raise InputError(
                f"{self.checkpoint} is from a run that differs in {', '.join(changed)}; "
                "delete it to start afresh, or choose another output name"
            )
        if is_old:
            _rescale_old_validation(header["history"], groups["best likelihood"], phases[0])
        current[0].network.set_weights(groups.pop("generator"))
        if state := groups.pop("phase"):
            for variable, value in zip(current[0].variables(), state, strict=True):
                variable.assign(value)
        log.info("Resuming after %s step %d", last["phase"], last["step"])
        best = {name.removeprefix("best "): weights for name, weights in groups.items()}
        return Progress(header["history"], best)


def _drop_old_adversarial_phase(header: dict[str, Any], groups: dict[str, Any]) -> None:
    """In version 1 the adversarial phase went on training the generator. Keep what it reached."""
    if "best adversarial" in groups:
        groups["generator"] = groups["best likelihood"] = groups.pop("best adversarial")
        groups["phase"] = []
        header["history"] = [row for row in header["history"] if row["phase"] == "likelihood"]


def _rescale_old_validation(
    history: list[dict[str, Any]], best: list[np.ndarray], phase: Phase
) -> None:
    """Version 1 validated on other examples, so put its errors on the scale of today's."""
    phase.network.set_weights(best)
    factor = phase.validate() / min(row["validation"] for row in history)
    for row in history:
        row["validation"] *= factor
