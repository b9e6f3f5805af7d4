import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from hicsr_plugin import InputError, __version__, enhance_map, simulate_map
from hicsr_plugin.cli import call, enhance
from hicsr_plugin.simulate.recipe import Recipe
from tests.helpers import as_hic, dense, names, write_matrix

BIN = Path(sys.executable).parent
COMMANDS = {"hicEnhanceGAN": enhance, "hicZipCall": call}


def run(*command, **options):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("TF_", "KERAS_"))}
    return subprocess.run(command, capture_output=True, text=True, env=environment, **options)


@pytest.mark.parametrize(
    "name", [*COMMANDS, "hicTrainGAN", "hicEvaluateEnhancement", "hicSimulate", "hicCompareCalls"]
)
def test_help_follows_hicexplorer_and_imports_nothing_heavy(name):
    result = run(sys.executable, "-X", "importtime", BIN / name, "--help", check=True)
    assert "Required arguments" in result.stdout and "(Default:" in result.stdout
    assert "argparse" in result.stderr
    assert not any(heavy in result.stderr for heavy in ("tensorflow", "keras", "numpy"))
    assert run(BIN / name, "--version").stdout == f"{name} {__version__}\n"


def test_the_two_commands_chain_with_no_options_and_no_chatter(genome, calls, tmp_path):
    shutil.copy(genome, tmp_path / "my map.cool")
    result = run(BIN / "hicEnhanceGAN", "-m", "my map.cool", cwd=tmp_path, check=True)
    lines = [line for line in result.stderr.splitlines() if line and "%|" not in line]
    assert lines[0].startswith("Running TensorFlow") and "PU" in lines[0]
    assert len(lines) == 3 and all(line.startswith("Held-back check: ") for line in lines[1:])
    result = run(BIN / "hicZipCall", "-m", "my map.enhanced.cool", cwd=tmp_path, check=True)
    assert result.stdout.startswith(f"{len(calls.loops)} loops at a false discovery rate of 0.1\n")
    endings = [
        "cool",
        *(f"enhanced.calls.{k}" for k in ("bedpe", "cool", "json", "junctions.bedpe", "tsv")),
        "enhanced.cool",
    ]
    assert names(tmp_path) == [f"my map.{ending}" for ending in endings]


def test_no_loops_is_a_result(tmp_path, capsys):
    path = write_matrix(tmp_path / "a.cool", np.zeros((9, 9), int), {"a": 9})
    call.main(["-m", str(path)])
    assert capsys.readouterr().out.startswith("0 loops")
    assert (tmp_path / "a.calls.bedpe").read_text().startswith("#chrom1\tstart1\tend1\tchrom2")


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "required"),
        ("-m absent.cool", "does not exist"),
        ("-m .", "is a folder"),
        ("-m text.cool", "not a .cool"),
        ("-m cut.cool", "cannot be read"),
        ("-m balanced.cool", "not read counts"),
        ("-m in.cool::/resolutions/5", "no map at"),
        ("-m in.cool --chromosomes 9", "no chromosome 9; it has chr1"),
        ("-m in.cool -m link", "given twice"),
        ("-m in.cool --seed 1 --seed 0", "given twice"),
        ("-m in.cool --outFileName=", "is empty"),
        ("-m in.cool --report=", "is empty"),
        ("-m in.cool --resolutions 5000", "no resolution 5000; it has 10000"),
        ("-m in.cool --plot chr9", "no chromosome chr9"),
        ("-m in.cool --plot chr1 --plotFile a.jpg", "name the plot .png"),
        ("-m in.cool --report absent/a.html", "no folder"),
        ("-m in.cool --chromosomes chr2 --plot chr1", "outside the chosen"),
        ("-m in.cool -o x::y.mcool", "whole .cool files"),
        ("-m in.cool -o new/", "is a folder"),
        ("-m in.cool -o hard", "overwrite the input"),
        ("-m in.cool -t 0", "at least 1"),
        ("-m in.cool --maxDistance 200", "too short"),
        ("-m in.cool --maxDistance 2Mb", "invalid int"),
        ("-m in.cool -o absent/out", "no folder"),
        ("-m in.cool -o .", "folder"),
        ("-m in.cool -o link", "overwrite the input"),
        ("-m in.cool -o out.mcool::/resolutions/10000", "whole .cool files"),
    ],
)
def test_a_mistake_gets_one_line_and_no_file(
    name, arguments, cause, genome, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(genome, "in.cool")
    Path("link").symlink_to("in.cool")
    Path("hard").hardlink_to("in.cool")
    Path("text.cool").write_text("chr1\t0\t10\n")
    Path("cut.cool").write_bytes(genome.read_bytes()[:30_000])
    write_matrix("balanced.cool", np.full((9, 9), 0.25), {"a": 9}, "f8")
    before = names(tmp_path)
    with pytest.raises(SystemExit) as stop:
        COMMANDS[name].main(arguments.split())
    (line,) = capfd.readouterr().err.splitlines()
    assert stop.value.code != 0
    assert line.startswith(f"{name}: error: ") and cause in line
    assert names(tmp_path) == before
    assert Path("in.cool").read_bytes() == genome.read_bytes()


def test_the_probabilities_never_take_the_name_of_a_map(genome, tmp_path):
    path = Path(shutil.copy(genome, tmp_path / "in.cool"))
    call.main(["-m", str(path), "-o", str(tmp_path / "in.bedpe")])
    assert names(tmp_path) == [
        "in.bedpe",
        "in.calls.cool",
        "in.calls.json",
        "in.calls.junctions.bedpe",
        "in.calls.tsv",
        "in.cool",
    ]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interruption_leaves_no_file(tmp_path, stop):
    path = simulate_map(tmp_path / "a.cool", Recipe(3000)).counts
    before = names(tmp_path)
    with subprocess.Popen(
        [BIN / "hicZipCall", "-m", path],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    ) as process:
        while len(names(tmp_path)) < len(before) + 3 and process.poll() is None:
            time.sleep(0.005)
        time.sleep(0.02)
        process.send_signal(stop)
        assert process.communicate()[1].splitlines()[-1] == "hicZipCall: error: interrupted"
    assert process.returncode == 130
    assert names(tmp_path) == before


def test_a_list_that_is_given_twice_keeps_both_parts():
    words = "-m a --chromosomes 1 2 --chromosomes X --covariates p --covariates q -m a"
    options = call.parse_arguments().parse_args(words.split())
    assert (options.chromosomes, options.covariates) == (["1", "2", "X"], ["p", "q"])


@pytest.mark.parametrize("option", ["model", "output", "plot_file", "report"])
def test_an_empty_name_is_not_taken_for_the_default(genome, option):
    with pytest.raises(InputError, match="is empty"):
        enhance_map(genome, **{option: ""})


@pytest.mark.parametrize("streams", [">&-", "2>&-", "<&- >&- 2>&-", "2>&1 | true"])
def test_a_job_goes_on_when_nobody_reads_its_messages(genome, tmp_path, streams):
    line = f'"$0" -m "$1" -o a --mode contacts --region chr2:0-1Mb --iterations 40 {streams}'
    result = run("bash", "-o", "pipefail", "-c", line, BIN / "hicZipCall", genome, cwd=tmp_path)
    assert result.returncode == 0 and "rror" not in result.stderr
    assert dense(tmp_path / "a.calls.cool").any() and (tmp_path / "a").read_text().startswith(
        "#chrom1"
    )


def test_a_folder_may_have_two_colons_in_its_name(genome, enhanced, tmp_path, monkeypatch):
    (folder := tmp_path / "wt::ko").mkdir()
    shutil.copy(genome, folder / "a.cool")
    shutil.copy(as_hic(genome, tmp_path), folder)
    monkeypatch.chdir(folder)
    enhance.main(["-m", "a.cool", "-o", "b.mcool", "--plot", "chr2"])
    enhance.main(["-m", str(folder / "a.hic"), "-o", str(folder / "c.cool")])
    call.main(["-m", f"{folder}/b.mcool::/resolutions/10000", "--iterations", "40", "--plot", "2"])
    for uri in ("b.mcool::/resolutions/10000", "c.cool"):
        assert np.array_equal(dense(uri), dense(enhanced))
    assert Path("b.10000.calls.png").exists()


@pytest.mark.parametrize("command", ["hicEnhanceGAN", "hicZipCall", "hicTrainGAN"])
def test_asking_for_a_gpu_fails_where_there_is_none(genome, tmp_path, monkeypatch, command):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    result = run(BIN / command, "-m", genome, "-o", tmp_path / "a.npz", "--device", "gpu")
    assert result.returncode == 1 and "no usable GPU" in result.stderr.splitlines()[-1]
    assert names(tmp_path) == []
