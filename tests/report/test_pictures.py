"""--plot and --report."""

import os
import shutil
from xml.etree import ElementTree

import cooler
import numpy as np
import pandas as pd
import pytest
from selenium import webdriver

from hicsr_plugin import InputError, call_contacts, call_loops, enhance_map
from hicsr_plugin.call import report as call_pictures
from hicsr_plugin.cli import call, enhance
from hicsr_plugin.enhance import report as enhance_pictures
from tests.helpers import dense, write_matrix

ODD = "<i>$x_&amp;"


def figures(module, monkeypatch):
    kept = []
    monkeypatch.setattr(module, "save", lambda figure, path, _: (kept.append(figure), path.touch()))
    return kept


def shown(axes):
    return axes.images[0].get_array().filled(np.nan)


def test_the_plot_shows_the_region_before_and_after(genome, enhanced, tmp_path, monkeypatch):
    kept = figures(enhance_pictures, monkeypatch)
    enhance_map(genome, tmp_path / "a.cool", plot="chr2:500,000-3Mb", scale=4)
    before, after = kept[0].axes[:2]
    raw, estimates = (dense(path)[588:838, 588:838] for path in (genome, enhanced))
    distances = abs(np.subtract.outer(*[np.arange(250)] * 2))
    masked = np.isnan(shown(before))
    assert masked.mean() < 0.1 and masked[raw.sum(axis=0) == 0].all()
    assert np.array_equal(np.isnan(shown(after)), masked | (distances > 200))
    # Both take the same weights, which cancel. The faintest pixels are raised to the scale's end.
    near = (distances < 30) & (raw > 0) & (estimates > 0.5) & ~masked
    ratios = shown(after)[near] / shown(before)[near]
    np.testing.assert_allclose(ratios, estimates[near] / raw[near], rtol=2e-3)
    assert list(after.images[0].get_extent()) == [5e5, 3e6, 3e6, 5e5]
    assert after.images[0].norm is before.images[0].norm


def test_the_plot_of_an_enhanced_map_shows_it_with_loops_and_domains(
    enhanced, tmp_path, monkeypatch
):
    kept = figures(call_pictures, monkeypatch)
    (tads := tmp_path / "a.bed").write_text("chr2 0 400000\nchr2 500000 900000\nchr1 0 900000\n")
    calls = call_loops(enhanced, tmp_path / "a", plot="chr2", tads=tads, iterations=40)
    panels = [axes for axes in kept[0].axes if axes.images]
    assert [axes.get_title() for axes in panels] == ["Reads", "Enhanced"]
    loops = calls.loops.query("chrom1 == 'chr2'")
    middles = np.c_[loops["start2"] + loops["end2"], loops["start1"] + loops["end1"]] / 2
    assert len(loops) > 1
    for axes in panels:
        assert np.asarray(axes.collections[0].get_offsets()) == pytest.approx(middles)
        *domains, limit = (line.get_xdata().tolist() for line in axes.lines)
        assert domains == [[0, 0, 4e5], [5e5, 5e5, 9e5]] and limit == [2e6, 3.01e6]


@pytest.mark.parametrize("mode", ["loops", "contacts"])
def test_no_call_has_an_anchor_in_the_blacklist(genome, calls, saved, capsys, mode):
    starts = calls.loops.query("chrom1 == 'chr2'")["start1"][:2]
    blacklist = saved("b.bed", "".join(f"2\t{at + 9999}\t{at + 10_000}\n" for at in starts))
    motifs = saved("m.bed", "".join(f"2\t{n}0000\t{n}0019\tm\t0\t+\n" for n in range(301)))
    words = f"--mode {mode} --chromosomes chr2 --iterations 40 --maxDistance 600000".split()
    files = {"-m": genome, "-o": (out := motifs.with_name("a.bedpe"))}
    files |= {"--blacklist": blacklist, "--motifs": motifs}
    call.main([*words, *(str(word) for pair in files.items() for word in pair)])
    found = pd.read_table(out)
    assert len(found) and not found[["start1", "start2"]].isin(list(starts)).any(axis=None)
    summary = f"Of the {len(found):,} oriented: convergent 0.0%, tandem 100.0%"
    assert summary in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tracks": ["a.bed"]}, "tracks to draw, but no region"),
        ({"plot": "chr2", "tracks": "absent.bw"}, "absent.bw cannot be read"),
        ({"plot": "chr2", "plot_style": "round"}, "choose square or triangle"),
    ],
)
def test_a_plot_that_cannot_be_drawn_stops_the_job_at_once(genome, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        enhance_map(genome, tmp_path / "a.cool", **options)
    assert not list(tmp_path.iterdir())


def test_a_region_without_reads_is_said_to_be_blank(genome, tmp_path, caplog):
    for region, warnings in (("chr2", 0), ("empty", 1)):
        call_contacts(genome, tmp_path / "a", plot=region, iterations=40, max_distance=50_000)
        assert caplog.text.count("the plot will be blank") == warnings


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
            "Cells or depth?",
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
