import numpy as np

LARGEST_LOG_FOLD: float

class Likelihood:
    def __init__(self, counts: np.ndarray, baseline: np.ndarray, design: np.ndarray) -> None: ...
    def weigh(
        self,
        beta: np.ndarray,
        tau: np.ndarray,
        phi: np.ndarray,
        log_scale: np.ndarray | None = None,
    ) -> np.ndarray: ...
    def tau_log_ratio(
        self, likelihoods: np.ndarray, labels: np.ndarray, shrink: np.ndarray
    ) -> np.ndarray: ...
    def draw_zeros(
        self,
        likelihoods: np.ndarray,
        labels: np.ndarray,
        old_tau: np.ndarray,
        tau: np.ndarray,
        key: int,
        index: int,
    ) -> tuple[np.ndarray, np.ndarray]: ...
    def regression_sums(
        self, labels: np.ndarray, beta: np.ndarray, phi: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...
