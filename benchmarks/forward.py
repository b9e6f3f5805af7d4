"""Print the seconds that hicGAN's generator takes for a pixel: python -m benchmarks.forward."""

import time

import numpy as np

from hicsr_plugin.core.tiles import TILE
from hicsr_plugin.networks.device import compiled, start_backend
from hicsr_plugin.networks.enhancer import TILES_PER_CALL

CALLS = 12


def main() -> None:
    """Time the forward pass alone on two threads, after it has warmed up."""
    start_backend(2, 1)
    from hicsr_plugin.networks import hicgan

    forward = compiled(hicgan.generator(5), [(None, TILE, TILE, 1)])
    tiles = np.random.default_rng(0).random((TILES_PER_CALL, TILE, TILE, 1), np.float32)
    forward(tiles)
    start = time.perf_counter()
    for _ in range(CALLS):
        forward(tiles)
    print((time.perf_counter() - start) / CALLS / tiles.size)


if __name__ == "__main__":
    main()
