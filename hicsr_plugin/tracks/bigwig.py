"""The mean of a bigWig in each bin.

On a damaged file the library prints to standard error and may abort, so it gets a process of its
own, which runs this module.
"""

import os
import pickle
import subprocess
import sys

import numpy as np
import pybigtools

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.genome import Genome
from hicsr_plugin.tracks.assembly import require_lengths, require_names
from hicsr_plugin.tracks.files import TrackFile
from hicsr_plugin.tracks.placement import add_bases

EXTENSIONS = (".bw", ".bigwig")
BASES_PER_PIECE = 2**20


def bigwig_means(
    file: TrackFile, genome: Genome, skip_gaps: bool, onto: Genome | None = None
) -> np.ndarray:
    """Return the mean in each bin of ``onto``, by default the genome that the file must match.

    A gap, or NaN, is zero unless ``skip_gaps``.
    """
    try:
        stream = file.path.open("rb")
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}") from error
    with stream:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps((file, stream.fileno(), genome, skip_gaps, onto or genome)),
            capture_output=True,
            pass_fds=[stream.fileno()],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
    result = _damaged(file) if done.returncode else pickle.loads(done.stdout)
    if isinstance(result, InputError):
        raise result
    return result


def _damaged(file: TrackFile) -> InputError:
    return InputError(
        f"{file} cannot be read as a bigWig: it is damaged, cut short or of another format; fetch "
        "or make it again"
    )


def _means(
    file: TrackFile, descriptor: int, genome: Genome, skip_gaps: bool, onto: Genome
) -> np.ndarray:
    totals, known, listed = np.zeros((3, len(onto.bins)))
    with os.fdopen(descriptor, "rb") as stream, pybigtools.open(stream) as track:
        lengths, summary, unread = track.chroms(), track.info()["summary"], 0
        require_names(file, genome, lengths)
        require_lengths(file, genome, lengths)
        for name, length in lengths.items():
            unread += length
            if (number := onto.number(name)) < 0:
                continue
            bins, start, end = onto.extent(number)
            listed[bins], end = 1, min(end, length)
            for first in range(start, end, BASES_PER_PIECE):
                values = track.values(name, first, min(first + BASES_PER_PIECE, end), fillna=None)
                is_known = np.isfinite(values)
                values[~is_known] = 0
                add_bases(totals, onto, number, first, values)
                add_bases(known, onto, number, first, is_known)
                unread -= len(values)
    # A damaged index hides data without any error, but the header counts the bases with a value.
    if np.isfinite(summary["sum"]) and known.sum() + unread < 0.99 * summary["basesCovered"]:
        raise _damaged(file)
    bases = known if skip_gaps else listed * (onto.bins["end"] - onto.bins["start"]).to_numpy()
    return totals / np.where(bases > 0, bases, np.nan)


if __name__ == "__main__":
    try:
        pickle.dump(_means(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    except InputError as refusal:
        pickle.dump(refusal, sys.stdout.buffer)
