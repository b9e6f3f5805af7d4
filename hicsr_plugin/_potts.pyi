import numpy as np

def evidence(
    counts: np.ndarray, background: np.ndarray, rates: np.ndarray, alpha: np.ndarray, tau: float
) -> np.ndarray: ...
def sweep(
    weights: np.ndarray,
    labels: np.ndarray,
    gamma: float,
    key: int,
    first_sweep: int,
    n_sweeps: int,
    first_row: int = 0,
    totals: np.ndarray | None = None,
) -> None: ...
def tally(
    counts: np.ndarray,
    background: np.ndarray,
    labels: np.ndarray,
    rates: np.ndarray,
    tau: float,
    key: int,
    sweep_index: int,
) -> tuple[int, np.ndarray]: ...
