import os
import threading

import cooler
import pandas as pd
import pytest

from hicsr_plugin.io.contact_map import ContactMap


def small_map(path, lengths, first_bin=0):
    bins = cooler.binnify(pd.Series(lengths), 1000)[first_bin:].reset_index(drop=True)
    last = len(bins) - 1
    pixels = {"bin1_id": [0, last], "bin2_id": [1, last], "count": [1, 1]}
    cooler.create_cooler(str(path), bins, pixels)
    return ContactMap(path)


@pytest.fixture(scope="session")
def hundred(tmp_path_factory):
    """One chromosome of 100 bins of 1 kb."""
    return small_map(tmp_path_factory.mktemp("hundred") / "map.cool", {"chr1": 100_000})


@pytest.fixture(scope="session")
def cropped(tmp_path_factory):
    """The same map without its first 40 bins."""
    return small_map(tmp_path_factory.mktemp("cropped") / "map.cool", {"chr1": 100_000}, 40)


@pytest.fixture
def piped():
    """Offer bytes as a shell's <(...) does."""
    ends = []

    def offer(data):
        reading, writing = os.pipe()
        ends.append(reading)

        def write():
            with os.fdopen(writing, "wb") as stream:
                stream.write(data)

        threading.Thread(target=write, daemon=True).start()
        return f"/dev/fd/{reading}"

    yield offer
    for end in ends:
        os.close(end)
