"""The settings of a training run, and each preset's defaults."""

from dataclasses import dataclass, replace
from typing import Any

from hicsr_plugin.core.errors import InputError, require_between

# The lowest and highest value of each setting that a user may change.
LIMITS = {
    "steps": (1, 1e9),
    "error_steps": (0, 1e9),
    "adversarial_steps": (0, 1e9),
    "batch_size": (1, 4096),
    "rate": (1e-9, 1),
    "residual_blocks": (1, 32),
    "discriminator_blocks": (1, 4),
    "simulated_share": (0, 1),
    "seed": (0, 2**32 - 4),
    "report_every": (1, 1e9),
}


@dataclass(frozen=True)
class TrainingSettings:
    """How to train. Make one with `for_preset`; ``None`` marks what a preset does not have."""

    preset: str
    steps: int | None
    """Steps of the likelihood phase."""
    adversarial_steps: int
    batch_size: int
    rate: float
    """The learning rate, at its peak if it has a schedule."""
    residual_blocks: int | None
    discriminator_blocks: int
    simulated_share: float | None
    seed: int = 0
    report_every: int = 100
    error_steps: int | None = 0
    """Steps of the error phase; 0 is a quarter of ``steps``."""

    @classmethod
    def for_preset(cls, preset: str = "default", **changes: Any) -> "TrainingSettings":
        """Return a preset's defaults with these changes; a change to ``None`` is no change."""
        if preset not in PRESETS:
            raise InputError(f"there is no preset {preset!r}; choose {', '.join(PRESETS)}")
        given = {name: value for name, value in changes.items() if value is not None}
        for name, value in given.items():
            words = name.replace("_", " ")
            if name not in LIMITS or getattr(PRESETS[preset], name) is None:
                raise InputError(f"the {preset} preset has no setting for {words}")
            require_between(words, value, *LIMITS[name])
            given[name] = type(getattr(PRESETS[preset], name))(value)
        settings = replace(PRESETS[preset], **given)
        if not (settings.steps or settings.adversarial_steps):
            raise InputError("there are no steps to train for")
        return settings


PRESETS = {
    "default": TrainingSettings("default", 6000, 500, 4, 1.5e-3, None, 3, 0.5),
    "finetune": TrainingSettings("finetune", 600, 100, 4, 3e-4, None, 3, 0.25),
    "hicgan": TrainingSettings("hicgan", None, 20_000, 128, 1e-4, 5, 3, None, error_steps=None),
}
