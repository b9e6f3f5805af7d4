"""Draw a library's reads from the true rates."""

import numpy as np

from hicsr_plugin.simulate.recipe import Recipe

# One cell holds at most this many distinct contacts from a bin to the bins after it.
CONTACTS_PER_CELL = 4
# The share of a single cell's copies that try to move to one of the four neighbouring pixels.
SPREAD = 0.4


def draw_reads(rates: np.ndarray, recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """Draw a band of counts whose mean is ``rates * recipe.count_factor``.

    Without duplicates or cells the reads are Poisson. With ``k`` duplicates, each contact has a
    geometric number of extra copies, and the reads' variance is ``1 + 2 * k`` times their mean.
    """
    if recipe.cells:
        reads = _from_cells(rates, recipe, rng)
    elif recipe.duplicates:
        reads = rng.poisson(rates / (1 + recipe.duplicates))
        held = reads > 0
        reads[held] += rng.negative_binomial(reads[held], 1 / (1 + recipe.duplicates))
    else:
        reads = rng.poisson(rates)
    reads *= int(recipe.count_factor)
    return reads


def _from_cells(rates: np.ndarray, recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """Draw the few contacts that the cells hold, and make up the rest of the reads with copies."""
    room = CONTACTS_PER_CELL * int(recipe.cells)
    totals = rates.sum(axis=1, dtype=np.float64)
    # Once a bin's room is full, deeper sequencing finds only more copies of the same contacts.
    reads_per_contact = np.maximum(1 + recipe.duplicates, totals / room)
    contacts = rng.binomial(room, np.minimum(totals / reads_per_contact / room, 1))
    # numpy gives what rounding leaves over to the last column, so the diagonal is put last.
    chances = rates[:, ::-1] / np.where(totals > 0, totals, 1)[:, None]
    reads = np.where(rates > 0, rng.multinomial(contacts, chances)[:, ::-1], 0)
    rows, distances = np.nonzero((reads > 0) & (reads_per_contact > 1)[:, None])
    copies = rng.negative_binomial(reads[rows, distances], 1 / reads_per_contact[rows])
    copy_rates = rates * (1 - 1 / reads_per_contact)[:, None]
    pixels = rows[copies > 0], distances[copies > 0]
    _add_copies(reads, pixels, copies[copies > 0], copy_rates, recipe.circular, rng)
    return reads


def _add_copies(
    reads: np.ndarray,
    pixels: tuple[np.ndarray, np.ndarray],
    copies: np.ndarray,
    copy_rates: np.ndarray,
    circular: bool,
    rng: np.random.Generator,
) -> None:
    """Add each pixel's copies to ``reads``, some of them in the neighbouring pixels.

    A move from x to y is accepted with the chance ``min(1, copy_rates[y] / copy_rates[x])``. As
    many copies then move each way on average, so no pixel's mean changes and empty bins stay empty.
    """
    rows, distances = pixels
    n_bins, width = reads.shape
    here, undecided = copy_rates[pixels], np.ones(len(copies))
    for down, right in ((0, 1), (0, -1), (1, 0), (-1, 0)):
        row = (rows + down) % n_bins if circular else rows + down
        distance = distances + right - down
        on = np.flatnonzero((row >= 0) & (row < n_bins) & (distance >= 0) & (distance < width))
        there = row[on], distance[on]
        chance = SPREAD / 4 * np.minimum(copy_rates[there] / here[on], 1)
        moved = rng.binomial(copies[on], chance / undecided[on])
        reads[there] += moved
        copies[on] -= moved
        undecided[on] -= chance
    reads[pixels] += copies
