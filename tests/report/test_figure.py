"""The matrices of a region, and the figure that shows them."""

import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LogNorm, to_rgb
from matplotlib.figure import Figure

from hicsr_plugin.core.band import crop, outer, window
from hicsr_plugin.core.genome import Chromosome, Stretch
from hicsr_plugin.report import matrices
from hicsr_plugin.report.charts import STYLE, save
from hicsr_plugin.report.figure import Marks, region_figure
from hicsr_plugin.report.heatmaps import NO_DATA, READS, MapAxes
from hicsr_plugin.report.matrices import Frame, at_equal_depth, balance, listed_pixels, log2_ratio
from hicsr_plugin.report.strips import pack_genes
from hicsr_plugin.tracks.region import Track

N_BINS, SIZE = 300, 10_000
FRAME = Frame(Stretch(Chromosome("chr1", 0, N_BINS), 100, 220), 100 * SIZE, SIZE)
DECAY = np.tile(300 / (1 + np.arange(N_BINS)), (N_BINS, 1))
ODD = "<b>$x_^{$"


def reader(band):
    band = crop(band, 0, N_BINS)
    return lambda start, stop, width: window(window(band, start, stop).T, 0, width).T


def pairs(*rows, **more):
    first, second = np.array(rows).T * SIZE
    table = {"start1": first, "end1": first + SIZE, "start2": second, "end2": second + SIZE}
    return pd.DataFrame({"chrom1": "1", **table, **more})


def test_balancing_takes_out_coverage_and_masks_gaps():
    coverage = np.random.default_rng(0).uniform(0.5, 2, N_BINS)
    coverage[150] = 0
    left_out = np.arange(N_BINS) == 170
    shown = balance(FRAME, reader(DECAY * outer(coverage, *DECAY.shape)), left_out=left_out)
    assert list(np.flatnonzero(np.isnan(shown.matrix).all(axis=0))) == [50, 70]
    folds = shown.matrix * (1 + FRAME.distances)
    assert np.nanmax(folds) < 1.05 * np.nanmin(folds) and shown.reach is None
    assert np.nanmax(abs(shown.insulation[80:])) < 0.03


def test_a_file_that_ends_at_some_distance_is_not_shown_as_empty_beyond_it():
    rng = np.random.default_rng(0)
    cut = balance(FRAME, reader(rng.poisson(DECAY[:, :60])))
    assert cut.reach == 59 * SIZE and np.array_equal(np.isnan(cut.matrix), FRAME.distances > 59)
    sparse = balance(FRAME, reader(rng.poisson(DECAY**4 / 1e8)))
    assert sparse.reach is None and not sparse.matrix[FRAME.distances > 60].any()


def test_a_long_region_is_drawn_as_means_of_its_usable_bins(monkeypatch):
    band = np.random.default_rng(0).poisson(DECAY * outer(np.arange(N_BINS) != 131, *DECAY.shape))
    blocks = balance(FRAME, reader(band)).matrix.reshape(40, 3, 40, 3)
    monkeypatch.setattr(matrices, "MOST_SIDE", 40)
    coarse = balance(FRAME, reader(band)).matrix
    assert np.triu(coarse, 1) == pytest.approx(np.triu(np.nanmean(blocks, axis=(1, 3)), 1))
    shares = listed_pixels(FRAME, [pairs((100, 110), (101, 111)), pairs((99, 110), (219, 220))])
    assert shares[0, 3] == shares[3, 0] == 2 / 9 and np.count_nonzero(shares) == 2


def test_the_difference_shows_a_change_and_not_depth_or_noise():
    rng, raised = np.random.default_rng(0), DECAY.copy()
    for row in range(128, 133):
        raised[row, 148 - row : 153 - row] *= 2
    bands = {"deep": rng.poisson(8 * raised), "shallow": rng.poisson(DECAY)}
    maps = at_equal_depth(FRAME, {name: balance(FRAME, reader(b)) for name, b in bands.items()})
    ratio = log2_ratio(FRAME, [one.matrix for one in maps.values()])
    assert ratio[30, 50] == ratio.max() == pytest.approx(0.9, abs=0.25)
    assert abs(np.median(ratio)) < 0.03 and ratio.std() < 0.2


@pytest.mark.parametrize("is_triangle", [False, True])
def test_a_ring_lies_on_its_pixel_and_no_reads_differ_from_no_data(is_triangle):
    matrix = np.zeros((120, 120))
    matrix[30, 70] = matrix[70, 30] = 100
    matrix[50, 90] = matrix[90, 50] = np.nan
    figure = Figure((6, 6), dpi=120)
    canvas = MapAxes(figure.subplots(), FRAME, is_triangle)
    canvas.matrix(matrix, READS, LogNorm(1, 100, clip=True))
    canvas.loops(pairs((130, 170), (150, 190), (110, 200), (50, 170)))
    picture = np.frombuffer(FigureCanvasAgg(figure).print_to_buffer()[0], np.uint8)
    picture = picture.reshape(720, 720, 4)[::-1, :, :3] / 255
    x, y = canvas.axes.transData.transform(canvas.axes.collections[0].get_offsets()).astype(int).T
    wanted = [READS(1.0)[:3], to_rgb(NO_DATA), (1, 1, 1)]
    np.testing.assert_allclose(picture[y, x], wanted, atol=0.02)


@given(st.lists(st.tuples(st.integers(90, 219), st.integers(11, 40)), max_size=25))
def test_genes_on_one_row_do_not_touch_unless_they_have_lost_their_names(places):
    starts, lengths = np.array(places, int).reshape(-1, 2).T * SIZE
    genes = pd.DataFrame({"start": starts, "end": starts + lengths, "strand": "+", "name": "ABC1"})
    packed = pack_genes(FRAME, genes, 2, np.zeros(0))
    assert len(packed) == len(genes) and (packed["name"] != "").sum() >= min(len(genes), 6)
    for _, row in packed[packed["name"] != ""].sort_values("start").groupby("row"):
        assert (row["start"].to_numpy()[1:] > row["end"].to_numpy()[:-1]).all()


@pytest.mark.parametrize("style", ["square", "triangle"])
def test_every_text_is_whole_and_on_the_page(style):
    titles = ["knock-down_of_RAD21_after_six_hours.replicates_1_and_2.mcool", ODD]
    maps = dict.fromkeys(titles, balance(FRAME, reader(DECAY[:, :90])))
    rows = pd.DataFrame({"start": [1e6], "end": 2.2e6, "strand": "-", "name": ODD, "value": 1e5})
    kinds = ("signal", "genes", "intervals", "links")
    tracks = [Track(f"a rather long label of {kind}", None, kind, rows) for kind in kinds]
    loops = pairs((110, 130), (150, 200), (10, 30), change=["stronger", "undecided", "weaker"])
    boundaries = rows.assign(chrom="chr1", change="unchanged")
    figure = region_figure(FRAME, maps, Marks(loops, boundaries), tracks, style, difference=True)
    save(figure, page := io.BytesIO(), "svg", 50)
    texts = [text.strip() for text in ElementTree.fromstring(page.getvalue()).itertext()]
    assert {ODD, "stronger loop", "undecided loop", "unchanged boundary"} <= set(texts)
    assert "weaker loop" not in texts and titles[0] in "".join(texts)
    with rc_context(STYLE):
        drawn = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer())
    assert min(drawn.min) >= 0 and (drawn.max <= figure.get_size_inches()).all()
