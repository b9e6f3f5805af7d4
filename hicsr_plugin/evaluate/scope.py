"""Where a list of calls was searched: its regions and its distances."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cooler
import numpy as np
import pandas as pd

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.genome import CHROMOSOME_SPACING, plain_name
from hicsr_plugin.tracks.assembly import require_within
from hicsr_plugin.tracks.files import TrackFile
from hicsr_plugin.tracks.intervals import BED, anchors

# These say why a call was not searched for. The last is for one that was.
REASONS = np.array(["chromosome", "region", "distance", ""], object)
# Another tool's list may share a name with our record, which then holds fewer of its calls.
LEAST_OWN_SHARE = 0.9
LONGEST = CHROMOSOME_SPACING // 2


@dataclass(frozen=True)
class Scope:
    """The regions that were searched (None is everywhere), and the least and most distance.

    ``lengths`` has the chromosomes whose true length is known, to within ``bin_size``.
    """

    regions: pd.DataFrame | None
    distances: tuple[float, float] = (0, np.inf)
    lengths: Mapping[str, int] = field(default_factory=dict)
    bin_size: int = 0

    @classmethod
    def whole(cls, names: Sequence[str]) -> "Scope":
        """Cover these chromosomes."""
        return cls(pd.DataFrame([(name, 0, LONGEST) for name in names], columns=BED))

    @classmethod
    def recorded(cls, file: TrackFile, calls: pd.DataFrame) -> "Scope | None":
        """Read the ``NAME.calls.json`` beside a list, if there is one and it is that list's."""
        name = file.path.name.removesuffix(".gz").removesuffix(".bedpe").removesuffix(".calls")
        path = file.path.with_name(f"{name}.calls.json")
        if not path.is_file():
            return None
        try:
            record = json.loads(path.read_bytes())
            searched = record["searched"] if "searched" in record else _as_asked(record, path)
            size = record["bin_size"]
            scope = cls(
                pd.DataFrame([(n, s["start"], s["end"]) for n, s in searched.items()], columns=BED),
                # The ends of a finer list's call are rounded to our bins.
                (record.get("min_distance", 0) - size / 2, record["max_distance"] + size / 2),
                {plain_name(n): s["length"] for n, s in searched.items() if s.get("length")},
                size,
            )
        except (ValueError, KeyError, TypeError, AttributeError, OSError) as error:
            raise InputError(
                f"{path} does not say where {file} was searched ({error}); make the list again, "
                "or move that file away"
            ) from error
        inside = (REASONS[scope.reasons(calls)] == "").sum()
        return scope if inside >= LEAST_OWN_SHARE * len(calls) else None

    def reasons(self, calls: pd.DataFrame) -> np.ndarray:
        """Return each call's index in `REASONS`. A call lies where its anchors' midpoints do."""
        ends = anchors(calls)
        codes, distinct = pd.factorize(ends["chrom"])
        names = pd.Index([plain_name(name) for name in distinct], object)
        known = names.unique()
        numbers = known.get_indexer(names)[codes]
        places = numbers * CHROMOSOME_SPACING + (ends["start"] + ends["end"]).to_numpy() // 2
        on_chromosome = in_region = np.ones(len(ends), bool)
        if self.regions is not None:
            own = known.get_indexer([plain_name(name) for name in self.regions["chrom"]])
            starts, stops = (
                np.sort(own * CHROMOSOME_SPACING + self.regions[name].to_numpy(np.int64))
                for name in ("start", "end")
            )
            on_chromosome = np.isin(numbers, own)
            in_region = starts.searchsorted(places, "right") > stops.searchsorted(places, "right")
        spans = abs(np.subtract(*places.reshape(2, -1)))
        passed = [
            on_chromosome.reshape(2, -1).all(axis=0),
            in_region.reshape(2, -1).all(axis=0),
            (spans >= self.distances[0]) & (spans <= self.distances[1]),
        ]
        return np.cumprod(passed, axis=0).sum(axis=0)

    def require_same_assembly(self, file: TrackFile, calls: pd.DataFrame) -> None:
        """Refuse another list if its calls lie past the ends of our map's chromosomes."""
        ends = anchors(calls)
        lengths = {n: self.lengths.get(plain_name(n), np.inf) for n in ends["chrom"].unique()}
        require_within(file, ends, ends["chrom"].map(lengths).to_numpy(float), self.bin_size)


def _as_asked(record: dict[str, Any], path: Path) -> dict[str, dict[str, int]]:
    """Return ``searched`` for a record of version 0.1.0, from its options and its map's bins."""
    if record["region"]:
        name, _, span = record["region"].rpartition(":")
        return {name: dict(zip(("start", "end"), map(int, span.split("-")), strict=True))}
    if record["chromosomes"] and not path.with_suffix(".cool").exists():
        return {name: {"start": 0, "end": LONGEST} for name in record["chromosomes"]}
    bins = cooler.Cooler(str(path.with_suffix(".cool"))).bins()[:]
    spans = bins.groupby("chrom", observed=True).agg({"start": "min", "end": "max"})
    return spans.loc[record["chromosomes"] or spans.index].to_dict("index")
