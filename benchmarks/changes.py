"""Measure the comparison of conditions: python -m benchmarks.changes DATA [PART...].

DATA holds the maps that docs/comparing.md lists, with score.py in the folder above it.
"""

import runpy
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import cooler
import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d
from scipy.special import logsumexp

from hicsr_plugin import Condition, Recipe, diff_maps, simulate_map
from hicsr_plugin.core.insulation import WINDOW_BINS
from hicsr_plugin.diff.changes import CLASSES
from hicsr_plugin.diff.run import Changes

RECIPE = Recipe(5000, roughness=0.06, fragment_noise=0.08, gaps=0.02)
