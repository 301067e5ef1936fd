"""The public functions that run the experiments.

Each imports what it needs only when it is called, since every worker process imports this module.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from egeria_al.core import limits
from egeria_al.core.errors import ArgumentError
from egeria_al.core.files import PathLike, as_paths
from egeria_al.core.parallel import ProgressCallback, no_progress


def simulate(
    images: PathLike | Iterable[PathLike],
    masks: PathLike,
    classes: Sequence[str],
    *,
    values: str = "codes",
    strategies: Sequence[str] = ("disagreement",),
    pruners: Sequence[str] = ("drep",),
    labels: Sequence[int] = (25, 50, 100, 200),
    trees: Sequence[int] = (5, 9, 15, 33),
    runs: int = 3,
    mistakes: float = 0,
    tile_size: int | str = "auto",
    plot: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: ProgressCallback = no_progress,
    **options: Any,
) -> dict[str, Any]:
    """Measure the map's F1 against the numbers of labels and trees, with a simulated expert who reads masks.

    Parameters
    ----------
    images : path or list of paths
        Image files, or folders of them.
    masks : path
        A folder with a mask named after each image.
    classes : list of str
        The class names.
    values : str, default="codes"
        What the masks' values mean, as for `Project.read_masks`.
    strategies, pruners : list of str
        Every combination of a strategy and a pruner is run. Random sampling is added as a baseline.
    labels : list of int
        The numbers of labels at which the map is scored.
    trees : list of int
        The budgets of trees at which each pruner is scored, on all the labels of the first strategy. A random
        choice of trees is added as a baseline.
    runs : int, default=3
        The number of runs to average.
    mistakes : float, default=0
        The share of answers that are given wrongly.
    tile_size : int or str, default="auto"
        As for `Project.create`.
    plot : path, optional
        Where to draw the curves: PNG, SVG or PDF.
    seed : int, default=0
        The seed of the first run. Each further run adds 1.
    jobs : int, optional
        The number of cores to use; by default all.
    progress : callable, optional
        Called as `progress(done, total)`, in runs.
    **options
        The options for reading the images, as for `Project.create`.

    Returns
    -------
    dict
        What `egeria simulate --json` prints.

    Raises
    ------
    InputError
        If an image or a mask cannot be used.
    ArgumentError
        If a strategy, a pruner or the plot's format is unknown, or a number is out of range.
    """
    from egeria_al import Project
    from egeria_al.experiments import plots, simulation

    _check_plot(plot)
    if isinstance(strategies, str) or isinstance(pruners, str):
        raise ArgumentError("Give the strategies and the pruners as lists of names.")
    if runs < 1 or min(labels, default=0) < 1 or not 0 <= mistakes <= 1:
        raise ArgumentError("A simulation needs 1 run or more, numbers of labels above 0, and mistakes from 0 to 1.")
    if any(budget not in limits.TREES for budget in trees):
        raise ArgumentError(f"Each of `trees=` must be from {limits.TREES[0]} to {limits.TREES[-1]}.")
    plan = simulation.Plan(
        list(strategies), list(pruners) or ["drep"], sorted(set(labels)), runs, seed, mistakes, sorted(set(trees))
    )
    with (
        TemporaryDirectory() as scratch,
        Project.create(scratch, images, classes, tile_size, jobs=jobs, **options) as blank,
    ):
        result = simulation.simulate(blank, blank.read_masks(masks, values), plan, jobs, progress)
    if plot:
        plots.plot_simulation(result, Path(plot))
    return result


def compare_pruners(
    data: PathLike | Iterable[PathLike],
    protocol: str = "both",
    *,
    runs: int | None = None,
    target: str | None = None,
    plot: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: ProgressCallback = no_progress,
) -> dict[str, Any]:
    """Compare pruners by the protocols of the DREP and LVFd papers.

    Parameters
    ----------
    data : path or list of paths
        CSV files, or project folders for their labels.
    protocol : {"drep", "lvfd", "both"}, default="both"
        Which paper's experiment to run.
    runs : int, optional
        The number of runs; by default 30 for DREP, and 5 for LVFd, where each run has three folds.
    target : str, optional
        The column that holds the class; by default the one headed class, label or target.
    plot : path, optional
        Where to draw error against size: PNG, SVG or PDF.
    seed : int, default=0
        The same seed gives the same result, on any number of cores.
    jobs : int, optional
        The number of cores to use; by default all.
    progress : callable, optional
        Called as `progress(done, total)`, in runs, for each protocol in turn.

    Returns
    -------
    dict
        What `egeria compare --json` prints: a result for each protocol.

    Raises
    ------
    InputError
        If a data set cannot be read or has too few rows.
    ArgumentError
        If the protocol or the plot's format is unknown.
    """
    from egeria_al.experiments import datasets, plots, protocols, studies

    _check_plot(plot)
    if protocol not in (*protocols.PROTOCOLS, "both"):
        raise ArgumentError(f"There is no protocol {protocol!r}. Choose from: drep, lvfd, both.")
    loaded = [datasets.load(path, target) for path in as_paths(data)]
    names = protocols.PROTOCOLS if protocol == "both" else [protocol]
    results = {name: studies.compare(loaded, name, runs, seed, jobs, progress) for name in names}
    if plot:
        plots.plot_comparison(results, Path(plot))
    return results


def study_sizes(
    data: PathLike,
    *,
    target: str | None = None,
    plot: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: ProgressCallback = no_progress,
) -> dict[str, Any]:
    """Measure error and diversity at the LVFd paper's 18 ensemble sizes, by ten-fold cross-validation.

    Parameters
    ----------
    data : path
        A CSV file, or a project folder for its labels.
    target : str, optional
        The column that holds the class; by default the one headed class, label or target.
    plot : path, optional
        Where to draw error and diversity against size: PNG, SVG or PDF.
    seed : int, default=0
        The same seed gives the same result.
    jobs : int, optional
        The number of cores to use; by default all.
    progress : callable, optional
        Called as `progress(done, total)`, in folds.

    Returns
    -------
    dict
        What `egeria sizes --json` prints.

    Raises
    ------
    InputError
        If the data set cannot be read or has too few rows.
    ArgumentError
        If the plot's format is unknown.
    """
    from egeria_al.experiments import datasets, plots, studies

    _check_plot(plot)
    study = studies.size_study(datasets.load(Path(data), target), seed, jobs, progress)
    if plot:
        plots.plot_sizes(study, Path(plot))
    return study


def _check_plot(plot: PathLike | None) -> None:
    """Raise `ArgumentError` if the plot's format is unknown. Call it before the runs, or their result would be lost."""
    if plot and Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ArgumentError(f"{plot}: its format is unknown. End the name in .png, .svg or .pdf.")
