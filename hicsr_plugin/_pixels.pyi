from numpy import ndarray

def fill_band(
    pointers: ndarray, columns: ndarray, values: ndarray, first: int, end: int, band: ndarray
) -> None: ...
def overlay(
    pointers: ndarray,
    columns: ndarray,
    values: ndarray,
    first: int,
    rates: ndarray,
    sd: ndarray | None = None,
    reads_per_contact: float = 1,
) -> list[ndarray]: ...
def tally(band: ndarray, ignored: int) -> tuple[ndarray, ndarray, ndarray]: ...
def links(
    bin1: ndarray, bin2: ndarray, counts: ndarray, ignored: int, partners: ndarray
) -> tuple[ndarray, ndarray, ndarray]: ...
def add_product(
    pointers: ndarray,
    columns: ndarray,
    values: ndarray,
    first: int,
    vector: ndarray,
    result: ndarray,
) -> None: ...
def shuffled(numbers: ndarray) -> ndarray: ...
def unshuffle(planes: bytes, numbers: ndarray) -> None: ...
