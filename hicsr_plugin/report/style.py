"""The look that all pictures share, and how they are saved."""

from pathlib import Path
from typing import IO, Any

from matplotlib import rc_context
from matplotlib.figure import Figure

BLUE, GREY = "#0050e0", "#8a8a8a"
COLOURS = (BLUE, "#d02020", "#109040", "#8040c0", "#00a0b0", "#e060a0")
SETTINGS: Any = {
    # Labels hold users' names, in which a dollar sign is no formula.
    "text.parse_math": False,
    # Text stays text, which journals and drawing programs need.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
}
styled = rc_context(SETTINGS)


@styled
def save(figure: Figure, target: Path | IO[bytes], kind: str, dpi: int = 300) -> None:
    """Write a figure as ``png``, ``pdf`` or ``svg``."""
    figure.savefig(target, format=kind, dpi=dpi)
