"""Read the maps to train on, and split them into training and validation."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from hicsr_plugin.core.band import crop
from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.limits import require_memory
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.networks.examples import SOURCE_WIDTH, Piece

# Without validation chromosomes, this last share of each map is held out.
HELD_OUT_SHARE = 1 / 8

Maps = Sequence[Sequence[Piece]]


@dataclass(frozen=True)
class TrainingData:
    """For each map, the pieces to learn from and those to validate on."""

    training: list[list[Piece]]
    validation: list[list[Piece]]


def read_training_data(
    deep_maps: Sequence[ContactMap],
    low_maps: Sequence[ContactMap],
    chromosomes: Sequence[str] | None,
    validation_chromosomes: Sequence[str] | None,
    for_hicgan: bool,
) -> TrainingData:
    """Read the named chromosomes of every map that has them."""
    if not deep_maps or len(low_maps) not in (0, len(deep_maps)):
        raise InputError("give at least one deep map, and either no low maps or one for each")
    known = {chromosome.name for source in deep_maps for chromosome in source.chromosomes}

    def as_in_maps(names: Sequence[str]) -> set[str]:
        """Return each map's own spelling of these names."""
        found = set()
        for name in names:
            numbers = [(source, source.genome.number(name)) for source in deep_maps]
            if not (own := {source.chromosomes[n].name for source, n in numbers if n >= 0}):
                raise InputError(f"no map has a chromosome {name}; one of theirs is {min(known)}")
            found |= own
        return found

    for_validation = as_in_maps(validation_chromosomes or ())
    for_training = known - for_validation if chromosomes is None else as_in_maps(chromosomes)
    if both := for_training & for_validation:
        raise InputError(f"{min(both)} is named for both training and validation")

    names = for_training | for_validation
    n_bins = sum(
        c.n_bins for s in (*deep_maps, *low_maps) for c in s.chromosomes if c.name in names
    )
    require_memory(2 * 4 * SOURCE_WIDTH * n_bins, "give fewer --chromosomes or larger bins")
    data = TrainingData([], [])
    for number, deep in enumerate(deep_maps):
        low = low_maps[number] if low_maps else None
        pieces = _read_pieces(deep, low, names, for_hicgan)
        training = [piece for name, piece in pieces.items() if name in for_training]
        validation = [piece for name, piece in pieces.items() if name in for_validation]
        if not for_validation:
            training, validation = hold_out(training)
        data.training.append(training)
        data.validation.append(validation)
    return data


def _read_pieces(
    deep: ContactMap, low: ContactMap | None, names: set[str], for_hicgan: bool
) -> dict[str, Piece]:
    """Read the named chromosomes of a deep map, with those of its shallow map if it has one."""
    sources = [deep] if low is None else [deep, low]
    if low is not None:
        deep.require_same_bins(low)
    scales = [source.scales() for source in sources] if for_hicgan else []
    pieces = {}
    for chromosome in (c for c in deep.chromosomes if c.name in names):
        bands = [
            (s.band if for_hicgan else s.reads)(chromosome, 0, chromosome.n_bins, SOURCE_WIDTH)
            for s in sources
        ]
        piece = Piece(bands[0], None if low is None else bands[1])
        if scales:
            piece = Piece(piece.deep, piece.low, scales[0][chromosome], scales[-1][chromosome])
        pieces[chromosome.name] = piece
    if low is None or not pieces:
        return pieces
    paired = [(piece.deep, piece.low) for piece in pieces.values() if piece.low is not None]
    if sum(d.sum() for d, _ in paired) <= sum(s.sum() for _, s in paired):
        raise InputError(f"{deep.uri} has no more reads than {low.uri}, so it is not the deep map")
    if not any(s.any() for _, s in paired):
        raise InputError(f"{low.uri} has no reads near the diagonal in these chromosomes")
    # A target that held the input's own reads would teach the generator to copy their noise.
    if not for_hicgan and all((s <= d).all() for d, s in paired):
        for deep_band, low_band in paired:
            deep_band -= low_band
    return pieces


def hold_out(pieces: Sequence[Piece]) -> tuple[list[Piece], list[Piece]]:
    """Split one map into its first seven eighths, for training, and the rest, for validation."""
    pieces = [piece.trimmed() for piece in pieces if piece.deep.any()]
    left = round((1 - HELD_OUT_SHARE) * sum(len(piece.deep) for piece in pieces))
    training, validation = [], []
    for piece in pieces:
        n_bins = len(piece.deep)
        if left > 0:
            training.append(piece.apply(crop, 0, left))
        if left < n_bins:
            validation.append(piece.apply(crop, max(left, 0), n_bins))
        left -= n_bins
    return training, validation


def require_data(n_training: int, n_validation: int, n_bins: int) -> None:
    """Refuse maps that leave no example of ``n_bins`` bins for training, or for validation."""
    for count, use in ((n_training, "training"), (n_validation, "validation")):
        if count == 0:
            raise InputError(
                f"no stretch of {n_bins} bins with reads is left for {use}; "
                "give larger maps, or choose the training and validation chromosomes"
            )


def fingerprint(maps: Maps) -> str:
    """Return a digest that tells one run's data from another's."""
    digest = hashlib.sha256()
    for piece in (piece for pieces in maps for piece in pieces):
        for band in (piece.deep, piece.low):
            digest.update(b"" if band is None else band.sum(axis=1).tobytes())
    return digest.hexdigest()
