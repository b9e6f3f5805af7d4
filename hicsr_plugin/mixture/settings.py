"""What a fit is asked to do, and the names of its components."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from numbers import Integral

from hicsr_plugin.core.errors import InputError, require_between

MOST_COMPONENTS = 6  # The kernels' limit, COMPONENTS in cython_ext/vector.pxd.
LARGEST_GAMMA = 2.0  # For a fixed gamma. One that is drawn stays within `potts.gamma_bounds`.
FAMILIES = ("auto", "poisson", "nb")
FEWEST_DRAWS = 20  # The iterations that must remain after the burn-in.


@dataclass(frozen=True)
class Settings:
    """The mixture's form, its priors and the length of its run."""

    components: int | None = 2
    """None chooses by DIC, up to ``most_components``."""
    family: str = "auto"
    gamma: float | None = None
    """None draws it by approximate Bayesian computation."""
    priors: Mapping[tuple[str, str], tuple[float, float]] | None = None
    """Mean and standard deviation, by component and coefficient. None is empirical Bayes."""
    chains: int = 4
    iterations: int | None = None
    """None runs until the chains have converged."""
    burn_in: int | None = None
    contrast: tuple[float, float] = (1.3, inf)
    """The least and the greatest factor from one component's mean to the next one's."""
    lone_log_odds: float | None = None
    """The prior log odds of signal where all neighbours are noise. With gamma, it fixes alpha."""
    most_components: int = MOST_COMPONENTS
    slope_spread: float | None = None
    """If given, the slopes' prior is centred on zero, with this standard deviation."""
    may_be_noise: bool = True
    """Whether noise alone may be the result, where the data show no second component."""

    def __post_init__(self) -> None:
        """Refuse settings that describe no fit."""
        if not all(
            isinstance(n or 0, Integral) for n in (self.chains, self.iterations, self.burn_in)
        ):
            raise InputError("chains, iterations and burn-in must be whole numbers")
        if self.components is not None:
            require_between("the number of components", self.components, 2, MOST_COMPONENTS)
        if self.family not in FAMILIES:
            raise InputError(f"the family must be one of {', '.join(FAMILIES)}, not {self.family}")
        if self.gamma is not None:
            require_between("gamma", self.gamma, 0, LARGEST_GAMMA)
        require_between("the number of chains", self.chains, 1, 32)
        if self.iterations is not None:
            require_between("the number of iterations", self.iterations, 2 * FEWEST_DRAWS, 1e6)
        if self.burn_in is not None:
            if self.iterations is None:
                raise InputError("a burn-in belongs to a fixed run; give the iterations too")
            require_between("the burn-in", self.burn_in, 0, self.iterations - FEWEST_DRAWS)
        if self.priors and self.components is None:
            raise InputError("fixed priors name their components, so give how many there are")


def component_names(components: int, false_signal: int | None) -> list[str]:
    """Name components in the order of their means."""
    names = ["signal"] if components <= 3 else [f"signal_{n}" for n in range(1, components - 1)]
    names.insert(0, "noise")
    if false_signal is not None:
        names.insert(false_signal, "false_signal")
    return names[:components]
