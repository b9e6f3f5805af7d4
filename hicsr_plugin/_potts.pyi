import numpy as np

ABSENT: int

def sweep(
    likelihoods: np.ndarray,
    labels: np.ndarray,
    gamma: np.ndarray,
    log_alpha: np.ndarray,
    key: int,
    first_sweep: int,
    n_sweeps: int,
    first_row: int = 0,
    totals: np.ndarray | None = None,
) -> None: ...
def neighbourhoods(components: int) -> np.ndarray: ...
def neighbour_counts(labels: np.ndarray, components: int) -> np.ndarray: ...
