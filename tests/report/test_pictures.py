"""--plot and --report."""

import os
import shutil
from xml.etree import ElementTree

import cooler
import numpy as np
import pytest
from selenium import webdriver

from hicsr_plugin import call_contacts, call_loops, enhance_map
from hicsr_plugin.call import report as call_pictures
from hicsr_plugin.cli import enhance
from hicsr_plugin.enhance import report as enhance_pictures
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.report import pictures
from hicsr_plugin.report.pictures import read_region, square
from tests.helpers import dense, write_matrix

ODD = "<i>$x_&amp;"


def figures(module, monkeypatch):
    kept = []
    monkeypatch.setattr(module, "save", lambda figure, path, _: (kept.append(figure), path.touch()))
    return kept


def test_the_plot_shows_the_region_before_and_after(genome, enhanced, tmp_path, monkeypatch):
    kept = figures(enhance_pictures, monkeypatch)
    enhance_map(genome, tmp_path / "a.cool", plot="chr2:500,000-2Mb", scale=4)
    before, after = (axis.images[0] for axis in kept[0].axes[:2])
    region = np.s_[588:738, 588:738]
    assert np.array_equal(before.get_array(), dense(genome)[region])
    np.testing.assert_allclose(after.get_array(), dense(enhanced)[region], rtol=1e-6)
    assert list(after.get_extent()) == [0.5, 2, 2, 0.5] and after.norm is before.norm


def test_the_plot_rings_each_loop_on_the_probabilities(genome, tmp_path, monkeypatch):
    kept = figures(call_pictures, monkeypatch)
    calls = call_loops(genome, tmp_path / "a.bedpe", plot="chr2")
    axis, loops = kept[0].axes[1], calls.loops.query("chrom1 == 'chr2'")
    assert np.array_equal(axis.images[0].get_array(), dense(calls.cool)[538:839, 538:839])
    assert len(loops) > 2
    rings = np.asarray(axis.collections[0].get_offsets())
    assert rings == pytest.approx((loops[["start2", "start1"]].to_numpy() + 5000) / 1e6)


def test_the_plot_of_an_enhanced_map_shows_it_with_loops_and_domains(
    enhanced, tmp_path, monkeypatch
):
    kept = figures(call_pictures, monkeypatch)
    (tads := tmp_path / "a.bed").write_text("chr2 0 400000\nchr2 500000 900000\nchr1 0 900000\n")
    call_loops(enhanced, tmp_path / "a", plot="chr2", tads=tads, iterations=40)
    axis = next(axis for axis in kept[0].axes if axis.get_title() == "Enhanced")
    assert np.array_equal(axis.images[0].get_array(), dense(enhanced)[538:839, 538:839])
    assert len(axis.collections[0].get_offsets()) > 1
    assert [line.get_xdata().tolist() for line in axis.lines] == [[0, 0, 0.4], [0.5, 0.5, 0.9]]


def test_a_region_without_reads_is_said_to_be_blank(genome, tmp_path, caplog):
    for region, warnings in (("chr2", 0), ("empty", 1)):
        call_contacts(genome, tmp_path / "a", plot=region, iterations=40, max_distance=50_000)
        assert caplog.text.count("the plot will be blank") == warnings


def test_a_long_region_is_drawn_as_means_of_blocks(genome, monkeypatch):
    monkeypatch.setattr(pictures, "MOST_SIDE", 100)
    monkeypatch.setattr(pictures, "PIXELS_PER_READ", 30_000)
    region = (source := ContactMap(genome)).genome.region("chr1:0-3Mb")
    means = dense(genome)[:300, :300].reshape(100, 3, 100, 3).mean(axis=(1, 3))
    drawn = square(region, read_region(source, region))
    assert np.triu(drawn, 1) == pytest.approx(np.triu(means, 1))


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("a.PDF", b"%PDF"), ("a.svg", b"<?xml")]
)
def test_a_plot_has_the_format_of_its_name(tmp_path, name, start):
    path = write_matrix(
        tmp_path / "in.cool", np.random.default_rng(0).poisson(2, (40, 40)), {ODD: 40}
    )
    enhance.main(["-m", str(path), "--plot", f"{ODD}:0-300kb", "--plotFile", str(tmp_path / name)])
    assert (tmp_path / name).read_bytes().startswith(start)
    if name.endswith("svg"):
        assert f"{ODD} (kb)" in ElementTree.parse(tmp_path / name).getroot().itertext()


@pytest.mark.parametrize("function", [enhance_map, call_loops, call_contacts])
def test_an_empty_map_has_a_plot_and_a_report(tmp_path, function):
    path = write_matrix(tmp_path / "in.cool", np.zeros((9, 9), int), {"a": 9})
    result = function(path, plot="a", report=True)
    assert result.plot.stat().st_size > 5000 and "too few reads" in result.report.read_text()


@pytest.fixture
def browser():
    driver, binary = shutil.which("chromedriver"), shutil.which("chromium")
    if not (driver and binary):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync disable-dev-shm-usage window-size=700,900"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def test_both_reports_in_a_browser(browser, genome, tmp_path):
    path = shutil.copy(genome, tmp_path / f"{ODD}.cool")
    cooler.rename_chroms(cooler.Cooler(str(path)), {"chr1": ODD})
    (tmp_path / "x.bg").write_text(
        "".join(f"{ODD}\t{n}0000\t{n + 1}0000\t{n % 5}\n" for n in range(531))
    )
    (tmp_path / "tads.bed").write_text(f"{ODD}\t0\t2000000\n")
    shared = {"report": True, "chromosomes": [ODD]}
    calls = call_loops(
        path, covariates={ODD: tmp_path / "x.bg"}, tads=tmp_path / "tads.bed", **shared
    )
    pages = {
        enhance_map(path, **shared).report: [
            "Before and after",
            "Distance decay",
            "Held-back check",
        ],
        calls.report: [
            "Heat map",
            "Pile-up",
            "Calls by distance",
            "Calls by annotation",
            "Biases",
            "Trace plots",
        ],
    }
    for page, sections in pages.items():
        alone = shutil.move(page, tmp_path / f"alone{len(sections)}.html")
        browser.get(alone.as_uri())
        assert browser.title.endswith(f" of {ODD}.cool")
        assert [h.text for h in browser.find_elements("tag name", "h2")] == sections
        widths = [i.get_property("naturalWidth") for i in browser.find_elements("tag name", "img")]
        assert len(widths) == len(sections) and min(widths) > 500
        assert not browser.find_elements(
            "css selector", "i, script, link, [src]:not([src^='data:'])"
        )
        assert ODD in [fact.text for fact in browser.find_elements("tag name", "dd")]
        assert browser.execute_script("return document.body.scrollWidth <= window.innerWidth")
    assert f"{len(calls.loops)} at a false" in browser.find_element("tag name", "dd").text
    assert ODD in [cell.text for cell in browser.find_elements("tag name", "td")]
