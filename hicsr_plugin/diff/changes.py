"""From counts to each place's fold, interval, q-value and class, and to the overall change."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit

from hicsr_plugin.call.table import q_values
from hicsr_plugin.diff.counts import Counts
from hicsr_plugin.diff.likelihood import GRID, STEPS, fold_likelihood, moments
from hicsr_plugin.diff.loops import USUAL_CHANGE, anchor_clue
from hicsr_plugin.diff.prior import fit_prior
from hicsr_plugin.diff.samples import Design
from hicsr_plugin.diff.spread import SPREADS, library_error, spread_chances

CLASSES = ("stronger", "weaker", "unchanged", "undecided")
# A place is unchanged if its interval lies within this fold either way.
UNCHANGED_FOLD = 1.3
INTERVAL = 0.9
# No place is called changed if that is more likely wrong than right, however sure the others are.
LEAST_PROBABILITY = 0.5
# Sure calls would leave room for doubtful ones at any false discovery rate. So no call's own chance
# of being false may exceed this many times that rate.
MOST_OVER_FDR = 2.5
# The prior behind a place's interval is at least this many of its standard errors wide. A narrower
# one would call a place unchanged because the others are. Chosen on simulated maps.
LEAST_PRIOR_WIDTH = 1.5


@dataclass(frozen=True)
class Kind:
    """What differs between the test of loops and that of boundaries."""

    name: str
    plural: str
    sign: int
    """1 if strength is the centre's enrichment, and -1 if it is the inverse of that."""
    least_fold: float
    """A call claims a change of at least this fold, and is a false discovery otherwise."""


# The least folds were chosen on the real training maps.
LOOPS, BOUNDARIES = Kind("loop", "loops", 1, 1.17), Kind("boundary", "boundaries", -1, 1.15)


def classify(
    counts: Counts, design: Design, kind: Kind, fdr: float, places: pd.DataFrame
) -> tuple[pd.DataFrame, float | None]:
    """Test each place, and also return the typical spread between replicates.

    ``places`` has ``bin1``. For loops it has ``bin2``, and the caller's ``probability`` if any.
    """
    if not len(counts):
        figures = ["log2_fold", "log2_fold_low", "log2_fold_high", "qvalue", "standard_error"]
        return pd.DataFrame(columns=figures, dtype=float).assign(change=pd.Series(dtype=str)), None
    chances = spread_chances(counts, design)
    likelihood = fold_likelihood(counts, design, chances)[:, :: kind.sign]
    folds, variances = moments(likelihood)
    prior = fit_prior(likelihood, *_clues(counts, places, folds, variances))
    error, freedom = library_error(counts, design)
    library = stats.t(freedom or np.inf, scale=error)

    # Whole libraries move every fold alike, so the threshold is as uncertain as they make it.
    posterior = prior * likelihood + 1e-300
    posterior /= posterior.sum(axis=1, keepdims=True)
    gain, loss = (
        posterior @ library.cdf(sign * GRID - np.log(kind.least_fold)) for sign in (1, -1)
    )
    fold, low, high = _estimates(likelihood, variances, prior, library.ppf((1 + INTERVAL) / 2))
    # A call must go the way of the place's own reads, whatever its neighbours do.
    probability = np.where(fold > 0, gain, loss) * (fold * folds > 0)
    qvalue = np.maximum(q_values(probability), (1 - probability) / MOST_OVER_FDR)

    is_changed = (qvalue <= fdr) & (probability > LEAST_PROBABILITY)
    is_flat = np.maximum(-low, high) <= np.log(UNCHANGED_FOLD)
    table = pd.DataFrame({"log2_fold": fold, "log2_fold_low": low, "log2_fold_high": high})
    table = (table / np.log(2)).assign(
        qvalue=qvalue,
        standard_error=np.sqrt(variances + error**2),
        change=np.select([is_changed & (fold > 0), is_changed, is_flat], CLASSES[:3], CLASSES[3]),
    )
    return table, float(np.sqrt((chances @ SPREADS**2).mean()))


def overall_change(
    counts: Counts, design: Design, kind: Kind, probability: np.ndarray | float = 1.0
) -> dict[str, float] | None:
    """Return the mean fold of all places, with its 95% interval, or None if they are too few.

    It is the one log fold at which the weighted differences between the target's reads and their
    binomial means sum to zero. Its variance is the sandwich estimate, plus that of whole libraries.
    """
    if len(counts) < 3:
        return None
    reads, background = (
        design.by_side(one / counts.copies) for one in (counts.centre, counts.background)
    )
    total, odds = reads.sum(axis=0), np.log(background[0] / background[1]) + counts.shift
    if not reads.sum(axis=1).all():
        return None
    # These weights keep a few deep places from deciding alone, and doubtful ones from diluting it.
    weights = probability / (1 + USUAL_CHANGE**2 * total * expit(odds) * expit(-odds))

    def differences(fold: float) -> np.ndarray:
        return weights * (reads[0] - total * expit(odds + fold))

    fold = brentq(lambda fold: differences(fold).sum(), -50, 50)
    slope = weights * total @ (expit(odds + fold) * expit(-odds - fold))
    own = differences(fold).std(ddof=1) * np.sqrt(len(counts)) / slope
    error, freedom = library_error(counts, design)
    half = np.hypot(*(stats.t.ppf(0.975, [len(counts) - 1, freedom or np.inf]) * [own, error]))
    folds = np.exp(kind.sign * fold + np.array([0, -half, half])).tolist()
    return dict(zip(("fold", "low_95", "high_95"), folds, strict=True))


def smallest_change(errors: pd.Series, kind: Kind) -> dict[str, float] | None:
    """Return the fold that lies two standard errors beyond the least that a call claims."""
    if errors.empty:
        return None
    folds = kind.least_fold * np.exp(2 * errors.quantile([0.5, 0.1]))
    return dict(zip(("typical", "best_tenth"), folds.tolist(), strict=True))


def _clues(
    counts: Counts, places: pd.DataFrame, folds: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return what may tell the direction of a change, and what may tell its size."""
    pooled = np.log((counts.centre.sum(axis=0) + 1) / (counts.background.sum(axis=0) + 1))
    unsigned, signed = [pooled], list(counts.clues)
    if "bin2" in places:
        pairs = places[["bin1", "bin2"]].to_numpy()
        unsigned.append(np.log(pairs[:, 1] - pairs[:, 0]))
        signed.append(anchor_clue(pairs, folds, variances))
    if "probability" in places:
        unsigned.append(places["probability"].to_numpy())
    return np.array(signed + unsigned), np.array(unsigned)


def _estimates(
    likelihood: np.ndarray, variances: np.ndarray, prior: np.ndarray, margin: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each shrunken log fold, and the ends of its interval widened by ``margin``.

    The fitted prior is replaced by a heavy-tailed one of its mean, so that a large change in a map
    with few changes is not pulled far.
    """
    mean, variance = moments(prior / STEPS)
    scales = np.sqrt(variance + LEAST_PRIOR_WIDTH**2 * variances)
    posterior = (
        likelihood * STEPS * (1 + ((GRID - mean[:, None]) / scales[:, None]) ** 2 / 4) ** -2.5
    )
    below = np.cumsum(posterior, axis=1) / posterior.sum(axis=1, keepdims=True)
    levels = (1 - INTERVAL) / 2, 0.5, (1 + INTERVAL) / 2
    low, fold, high = np.array([np.interp(levels, row, GRID + STEPS / 2) for row in below]).T
    return fold, fold - np.hypot(fold - low, margin), fold + np.hypot(high - fold, margin)
