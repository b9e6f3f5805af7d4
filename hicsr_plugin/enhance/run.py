"""Enhance a map from file to file."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hicsr_plugin.core.errors import InputError, StrPath, check_seed, listed, optional_path
from hicsr_plugin.core.genome import Stretch
from hicsr_plugin.core.limits import require_disk, require_memory
from hicsr_plugin.core.runner import running
from hicsr_plugin.enhance.draws import DRAW_MEMORY_FOLD, check_draws, draw_paths
from hicsr_plugin.enhance.resolution import EnhanceOptions, Resolution, enhance_resolution
from hicsr_plugin.enhance.zoom import level_group, zoomify
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.outputs import atomic_outputs, beside, output_path, plain_path
from hicsr_plugin.networks.choice import check_device
from hicsr_plugin.networks.files import DEFAULT_MODEL, ModelFile
from hicsr_plugin.report.pictures import Pictures

log = logging.getLogger(__name__)

SCALE_LIMITS = (1e-6, 1e6)


@dataclass(frozen=True)
class Enhanced:
    """The files written, and the record that the finest resolution holds in its metadata."""

    path: Path
    record: dict[str, Any]
    plot: Path | None
    report: Path | None
    draws: tuple[Path, ...] = ()


def enhance_map(
    matrix: StrPath,
    output: StrPath | None = None,
    *,
    resolutions: Sequence[int] | None = None,
    chromosomes: Sequence[str] | None = None,
    max_distance: int | None = None,
    circular: Sequence[str] | None = None,
    model: StrPath | None = None,
    adapt: bool = False,
    scale: float = 1.0,
    integer: bool = False,
    balance: bool = True,
    draws: int = 0,
    plot: str | None = None,
    plot_file: StrPath | None = None,
    plot_style: str = "square",
    tracks: Sequence[StrPath] = (),
    report: StrPath | bool = False,
    seed: int = 0,
    threads: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: bool = False,
) -> Enhanced:
    """Estimate the contact rates behind a shallow map, and write them as a cooler.

    Args:
        matrix: Raw counts, as .cool, .mcool, .hic or .h5, with ``::GROUP`` if need be.
        output: The .cool or .mcool to write; by default ``in.enhanced.cool``, or
            ``in.enhanced.mcool`` for a whole .mcool or .hic.
        resolutions: The bin sizes to enhance; by default the one nearest to 10 kb.
        chromosomes: The names to enhance; by default all. The others pass through.
        max_distance: How far from the diagonal to enhance, in bp; by default 200 bins.
        circular: The chromosomes whose ends are joined; by default those that the map shows so.
        model: A file from `train_model`; by default the shipped model.
        adapt: Whether to fine-tune on this map, keeping the result only if it is better.
        scale: Multiplies every count. That adds no evidence for a significance test.
        integer: Whether to round counts to whole numbers, at random so as to keep their mean.
        balance: Whether to add a ``weight`` column.
        draws: How many maps of plausible true rates to write, as ``NAME.draw1.cool`` and so on
            beside the output, at the finest resolution enhanced. Their spread gives any statistic
            an interval. Their detail is random, and is no evidence.
        plot: A region to draw before and after.
        plot_file: Its .png, .pdf or .svg; by default ``in.enhanced.png``.
        plot_style: ``"square"`` or ``"triangle"``.
        tracks: Files to draw beneath the plot, each as ``FILE`` or ``LABEL=FILE``.
        report: The .html page to write, or True for ``in.enhanced.html``.
        seed: For the held-back check, adapting, rounding and draws.
        threads: By default the usable cores, up to 8.
        device: Where networks run: ``"gpu"``, ``"cpu"``, or ``"auto"`` for a GPU if one is usable.
        scheduler: The address of a dask.distributed scheduler, whose workers then share the map.
        progress: Whether to draw progress bars on standard error.

    Raises:
        InputError: If the map or a setting cannot be used. Nothing is written then.
    """
    check_seed(seed)
    check_device(device)
    if not SCALE_LIMITS[0] <= scale <= SCALE_LIMITS[1]:
        raise InputError("the scale must lie between {:g} and {:g}".format(*SCALE_LIMITS))
    stored = ModelFile.read(optional_path("model", model) or DEFAULT_MODEL)
    if adapt and stored.header["preset"] == "hicgan":
        raise InputError(f"{stored.path} is of the hicgan preset, which cannot be adapted")
    check_draws(draws, stored, adapt)
    options = EnhanceOptions(stored, chromosomes, adapt, scale, integer, balance, seed, device)
    sizes: list[Any] = sorted(set(listed(() if resolutions is None else resolutions))) or [None]
    chosen = [
        Resolution.of(ContactMap(matrix, bin_size=s), chromosomes, max_distance, circular)
        for s in sizes
    ]
    source, sizes = chosen[0].source, [one.source.bin_size for one in chosen]
    path = _output(source, output, len(chosen))
    is_mcool = path.suffix == ".mcool"
    groups = [level_group(size) if is_mcool else "/" for size in sizes]
    spans = map(Stretch.whole, chosen[0].chromosomes)
    pictures = Pictures.plan(source, spans, path, plot, plot_file, report, plot_style, tracks)
    draw_names = draw_paths(path, draws)
    outputs = [path, *draw_names, *pictures.files]

    with (
        atomic_outputs(outputs, [*source.files, stored.path, *pictures.inputs]) as (file, *others),
        running(threads, progress, scheduler, source.files) as runner,
    ):
        # Only the finest resolution is drawn.
        drawn, drawings = [others[:draws], *[[] for _ in chosen[1:]]], others[draws:]
        less = "give a smaller --maxDistance, larger bins or"
        stretches = runner.workers * (DRAW_MEMORY_FOLD if draws else 1)
        require_memory(max(one.memory(stretches) for one in chosen), f"{less} fewer --threads")
        need = sum(r.disk(balance, is_mcool, len(d)) for r, d in zip(chosen, drawn, strict=True))
        require_disk(need, file.parent, f"{less} {'fewer --draws' if draws else '--noBalance'}")

        (fitted, record), *_ = [
            enhance_resolution(resolution, options, file, group, runner, files)
            for resolution, group, files in zip(chosen, groups, drawn, strict=True)
        ]
        if is_mcool:
            made = zoomify(file, sizes, source.location.levels, balance)
            log.info("Resolutions in the output: %s", ", ".join(map(str, made)))
        if drawings:
            from hicsr_plugin.enhance.report import (
                draw_enhancement,  # Matplotlib is slow to import.
            )

            enhanced = ContactMap(f"{file}::{groups[0]}", as_reads=False)
            draw_enhancement(pictures, drawings, source, enhanced, fitted, record)
    return Enhanced(path, record, pictures.plot, pictures.report, tuple(draw_names))


def _output(source: ContactMap, chosen: StrPath | None, n_levels: int) -> Path:
    """A whole file of several resolutions gives an .mcool, unless a .cool is asked for."""
    if chosen is None and source.location.levels and not source.location.is_named:
        return beside(source, ".enhanced.mcool")
    if chosen is not None and Path(chosen).suffix == ".mcool":
        return plain_path(chosen, ".mcool")
    if n_levels > 1:
        raise InputError(f"cannot write {chosen}: several resolutions need an .mcool")
    return output_path(source, chosen, ".enhanced.cool")
