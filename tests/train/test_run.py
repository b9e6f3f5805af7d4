import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from hicsr_plugin import InputError, enhance_map, train_model
from hicsr_plugin.cli import train
from hicsr_plugin.core.band import crop
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.networks.examples import Piece
from hicsr_plugin.networks.files import FORMAT_VERSIONS, ModelFile, load_archive, save_archive
from hicsr_plugin.train.data import hold_out, read_training_data
from tests.helpers import dense, names, simulate_libraries, write_matrix

pytestmark = pytest.mark.usefixtures("backend")

QUICK = {"batch_size": 2, "report_every": 10, "steps": 30, "adversarial_steps": 10}
# This gives the same generator, without the time that the last phase takes.
QUICK_OPTIONS = "--batchSize 2 --reportEvery 10 --steps 30 --adversarialSteps 0"


@pytest.fixture(scope="module")
def maps(tmp_path_factory):
    libraries = simulate_libraries(tmp_path_factory.mktemp("maps"), 400, {"deep": 120, "low": 8})
    return [library.counts for library in libraries]


@pytest.fixture(scope="module")
def trained(maps, tmp_path_factory):
    return train_model(maps[:1], tmp_path_factory.mktemp("model") / "m.npz", **QUICK)


@pytest.fixture(scope="module")
def empty(maps):
    return write_matrix(
        maps[0].with_name("empty.cool"), np.zeros((800, 800), int), {"chr1": 400, "chr2": 400}
    )


def flat(level, n_bins=500):
    return crop(np.random.default_rng(int(level)).poisson(level, (n_bins, 208)), 0, n_bins)


def validation(run):
    return run.history.query("phase == 'likelihood'")["validation"]


def test_fine_tuning_that_does_harm_leaves_the_shipped_model(maps, trained, tmp_path, caplog):
    options = {"batch_size": 2, "steps": 2, "simulated_share": 0.5, "rate": 0.005}
    tuned = train_model(
        maps[:1], tmp_path / "m.npz", preset="finetune", adversarial_steps=1, **options
    )
    start, end = validation(tuned)
    assert start < end and start < 0.7 * validation(trained).min()
    stored, shipped = ModelFile.read(tuned.model), ModelFile.read()
    assert all(map(np.array_equal, stored.weights, shipped.weights))
    assert stored.header["preset"] == "default" and "did not improve" in caplog.text
    assert list(stored.networks) == ["generator", "errors", "draws"]


def test_the_last_eighth_of_a_map_is_held_out():
    training, validation = hold_out([Piece(flat(5, n)) for n in (500, 240, 60)])
    assert [[len(piece.deep) for piece in part] for part in (training, validation)] == [
        [500, 200],
        [40, 60],
    ]


def test_named_chromosomes_separate_training_from_validation(maps):
    deep, low = map(ContactMap, maps)
    data = read_training_data([deep], [low], None, ["1"], False)
    for pieces, chromosome in zip((data.validation, data.training), deep.chromosomes, strict=True):
        assert np.array_equal(pieces[0][0].deep[:, :50], deep.band(chromosome, 0, 400, 50))
        assert np.array_equal(pieces[0][0].low[:, :50], low.band(chromosome, 0, 400, 50))


def test_a_low_map_drawn_from_the_deep_one_is_taken_out_of_the_target(shared):
    deep, low = (
        ContactMap(shared / f"data/test/GM12878_chr21_10kb.{k}.cool") for k in ("deep", "low4")
    )
    data = read_training_data([deep], [low], None, None, False)
    piece = data.training[0][0]
    assert piece.deep.sum() / piece.low.sum() == pytest.approx(3, rel=0.01)


def test_training_learns_and_the_model_says_how_it_was_made(trained, maps, tmp_path):
    history = trained.history
    assert history.groupby("phase", sort=False).step.apply(list).to_dict() == {
        "likelihood": [0, 10, 20, 30],
        "errors": [0, 7],
        "adversarial": [0, 10],
    }
    assert validation(trained).iloc[-1] < 0.85 * validation(trained).iloc[0]
    assert names(trained.model.parent) == ["m.checkpoint", "m.losses.png", "m.losses.tsv", "m.npz"]
    header = ModelFile.read(trained.model).header
    assert (header["format_version"], header["training"]["maps"]) == (1, ["deep.cool"])
    assert header["training"]["settings"]["steps"] == 30
    record = enhance_map(maps[1], tmp_path / "a.cool", model=trained.model).record
    assert record["model"]["name"] == "m.npz"
    assert record["check"]["model"] > 2
    # So few steps cannot teach a model its errors.
    assert list(ModelFile.read(trained.model).networks) == ["generator"]


def test_a_killed_run_resumes_to_the_same_model(trained, maps, tmp_path):
    arguments = ["-m", str(maps[0]), "-o", str(tmp_path / "m.npz"), *QUICK_OPTIONS.split()]
    with subprocess.Popen([Path(sys.executable).with_name("hicTrainGAN"), *arguments]) as process:
        while not (tmp_path / "m.checkpoint").exists() and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    reached = load_archive(tmp_path / "m.checkpoint", "checkpoint")[0]["history"][-1]
    assert reached["phase"] == "likelihood"
    train.main(arguments)
    resumed, whole = (ModelFile.read(path).weights for path in (tmp_path / "m.npz", trained.model))
    # Threads round in varying order, which Adam magnifies in the few weights with tiny gradients.
    assert np.median(np.abs(np.concatenate(resumed, None) - np.concatenate(whole, None))) < 1e-4


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "seed"),
        ({"steps": 40}, "likelihood steps"),
        ({"validation_chromosomes": "chr2"}, "data, validation data"),
    ],
)
def test_another_runs_checkpoint_is_not_resumed(trained, maps, tmp_path, change, cause):
    shutil.copy(trained.checkpoint, tmp_path)
    with pytest.raises(InputError, match=f"differs in {cause}"):
        train_model(maps[:1], tmp_path / "m.npz", **QUICK | change)
    assert (tmp_path / "m.checkpoint").read_bytes() == trained.checkpoint.read_bytes()


@pytest.mark.parametrize("had_adversarial_phase", [False, True])
def test_a_checkpoint_of_version_1_keeps_its_best_generator(
    trained, maps, tmp_path, monkeypatch, had_adversarial_phase
):
    header, groups = load_archive(trained.checkpoint, "checkpoint")
    history = [row for row in header["history"] if row["phase"] == "likelihood"]
    best = groups["best likelihood"]
    old = {"best likelihood": best, "generator": best, "phase": []}
    if had_adversarial_phase:
        history.append(history[-1] | {"phase": "adversarial", "step": 10})
        old["best adversarial"] = best = [weights * 0.99 for weights in best]
        old["phase"] = [np.zeros(3)]
    with monkeypatch.context() as patch:
        patch.setitem(FORMAT_VERSIONS, "checkpoint", 1)
        old_header = {"identity": header["identity"], "history": history}
        save_archive(tmp_path / "m.checkpoint", "checkpoint", old_header, old)
    options = QUICK | {"error_steps": 1, "adversarial_steps": 0}
    resumed = train_model(maps[:1], tmp_path / "m.npz", **options)
    assert all(map(np.array_equal, ModelFile.read(resumed.model).weights, best))
    assert resumed.history.phase.tolist() == ["likelihood"] * 4 + ["errors"] * 2
    assert load_archive(resumed.checkpoint, "checkpoint")[0]["format_version"] == 2


def test_the_best_model_is_kept_not_the_last(tmp_path):
    import keras

    from hicsr_plugin.train.trainer import Trainer

    walker = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False)])

    class Walk:
        name, steps, draw = "walk", 5, int
        network, group = walker, "generator"

        def step(self, batch, index):
            walker.set_weights([np.full((1, 1), index + 1.0)])
            return {"loss": 0}

        def validate(self):
            return abs(walker.get_weights()[0].item() - 3)

        def variables(self):
            return []

    *_, progress = Trainer(tmp_path / "c", {}, 1, 1, "").run([Walk()])
    assert progress.best["walk"][0].item() == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-o m.h5", "must end in .npz"),
        ("--validationChromosomes 9", "no map has a chromosome 9"),
        ("--chromosomes chr1 --validationChromosomes chr1", "both"),
        ("--validationChromosomes chr1 chr2", "left for training"),
        ("--lowMatrices {deep}", "not the deep map"),
        ("--lowMatrices {deep} {deep}", "one for each"),
        ("--residualBlocks 3", "default preset has no setting for residual blocks"),
        ("--preset hicgan --discriminatorBlocks 5", "between 1 and 4"),
        ("--lowMatrices {empty}", "has no reads"),
        ("-o earlier.npz", "no checkpoint"),
    ],
)
def test_a_mistake_gets_one_line_and_no_file(
    arguments, cause, maps, empty, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    Path("earlier.npz").write_text("a model that took days")
    given = arguments.format(deep=maps[0], empty=empty).split()
    with pytest.raises(SystemExit):
        train.main(["-m", str(maps[0]), *given, *([] if "-o" in given else ["-o", "m.npz"])])
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line
    assert names(tmp_path) == ["earlier.npz"]


def test_the_hicgan_preset_trains_on_pairs_and_gives_a_whole_map(maps, tmp_path):
    options = {"adversarial_steps": 30, "batch_size": 4, "residual_blocks": 1, "report_every": 10}
    result = train_model(
        maps[:1], tmp_path / "m.npz", low_matrices=maps[1:], preset="hicgan", **options
    )
    assert ModelFile.read(result.model).header["depth_ratio"] == pytest.approx(15, rel=0.01)
    assert result.history.validation.nunique() == 4
    assert result.history.discriminator.min() < 1
    path = enhance_map(maps[1], tmp_path / "a.cool", model=result.model).path
    assert np.array_equal(dense(path, "observed"), dense(maps[1]))
    assert (np.diagonal(dense(path), 200)[:200] > 0).mean() > 0.9
    with pytest.raises(InputError, match="cannot be adapted"):
        enhance_map(maps[1], tmp_path / "a.cool", model=result.model, adapt=True)


@pytest.mark.parametrize(
    ("phases", "kept"),
    [
        ({"first": [5, 3], "second": [3, 40, 30]}, 3),
        ({"first": [5, 90, 4]}, 4),
        ({"first": [5, 90, 70]}, None),
        ({"first": [5, np.nan]}, None),
    ],
)
def test_a_run_that_diverges_is_never_the_best(tmp_path, phases, kept):
    import keras

    from hicsr_plugin.train.trainer import Trainer

    network = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False)])
    network.set_weights([np.full((1, 1), 5.0)])
    scripted = [
        SimpleNamespace(
            name=name,
            network=network,
            group=name,
            steps=len(errors) - 1,
            draw=errors[1:].__getitem__,
            step=lambda error, _: network.set_weights([np.full((1, 1), error)]) or {},
            # A loss that hides NaN must not hide the divergence.
            validate=lambda: np.nan_to_num(network.get_weights()[0].item()),
            variables=list,
        )
        for name, errors in phases.items()
    ]
    run = Trainer(tmp_path / "c", {}, 1, 1, "").run(scripted)
    if kept is None:
        with pytest.raises(InputError, match="diverged"):
            next(run)
    else:
        *_, progress = run
        assert progress.best[scripted[-1].name][0].item() == kept


def test_an_absurd_learning_rate_leaves_no_model(maps, tmp_path):
    with pytest.raises(InputError, match="diverged"):
        train_model(
            maps[:1], tmp_path / "m.npz", rate=1, steps=6, batch_size=2, adversarial_steps=0
        )
    assert not (tmp_path / "m.npz").exists()
