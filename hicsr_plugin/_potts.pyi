import numpy as np

ABSENT: int

def sweep(
    weights: np.ndarray,
    labels: np.ndarray,
    gamma: np.ndarray,
    log_alpha: np.ndarray,
    key: int,
    first_sweep: int,
    n_sweeps: int,
    first_row: int = 0,
    totals: np.ndarray | None = None,
) -> None: ...
def surroundings(components: int) -> np.ndarray: ...
def census(labels: np.ndarray, components: int) -> np.ndarray: ...
