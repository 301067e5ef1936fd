"""Plotting the results of the experiments."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from egeria_al.core.files import atomic_write


@contextmanager
def _plotting(path: Path, panels: int = 1) -> Iterator[list[Any]]:
    """Yield the axes of a new figure with its panels in a row, then style the figure and save it to `path`."""
    # Names with dollar signs must not be read as formulas, and letters that the font lacks must not cause warnings.
    with rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(6.4 * panels, 4.2), layout="constrained")
        axes = list(figure.subplots(1, panels, squeeze=False)[0])
        yield axes
        for panel in axes:
            panel.grid(alpha=0.25)
            panel.spines[["top", "right"]].set_visible(False)
            panel.legend(frameon=False)
        with atomic_write(path) as draft:
            figure.savefig(draft, dpi=110)


def plot_comparison(results: dict[str, Any], path: Path) -> None:
    """Plot each pruner's test error against ensemble size, with a panel for each protocol."""
    with _plotting(path, len(results)) as axes:
        for panel, (protocol, result) in zip(axes, results.items(), strict=True):
            for method, figures in result["methods"].items():
                # Only odd sizes are plotted, since even ones add nothing but ties.
                curve = np.array(result["error_by_size"].get(method, []))[::2]
                (line,) = panel.plot(np.arange(len(curve)) * 2 + 1, 100 * curve, linewidth=1.3)
                panel.plot(figures["size"], 100 * figures["error"], "o", color=line.get_color(), label=method)
            subject = (
                result["sets"][0]["name"] if len(result["sets"]) == 1 else f"mean of {len(result['sets'])} data sets"
            )
            panel.set(
                xlabel="Members (dots: the size chosen)",
                ylabel="Test error, %",
                title=f"{protocol.upper()} protocol, {subject}",
            )


def plot_sizes(study: dict[str, Any], path: Path) -> None:
    """Plot error and diversity against ensemble size."""
    with _plotting(path) as (panel,):
        sizes = [row["size"] for row in study["sizes"]]
        for figure, style in (("error", "o-"), ("diversity", "s--")):
            panel.plot(sizes, [100 * row[figure]["mean"] for row in study["sizes"]], style, markersize=4, label=figure)
        panel.set(xlabel="Members", ylabel="%", title=f"{study['name']}, mean of {study['folds']} folds")


def plot_simulation(result: dict[str, Any], path: Path) -> None:
    """Plot the map's F1 against the number of labels, and against the number of trees if that was measured."""
    with _plotting(path, 2 if result["tree_curves"] else 1) as panels:
        for curve in result["curves"]:
            name = f"{curve['strategy']}, {curve['pruner']}"
            _draw_f1(panels[0], result["labels"], curve["f1"], name, curve["strategy"] == "random")
        title = f"Mean of {result['runs']} runs"
        panels[0].set(xlabel="Labels from a simulated expert", ylabel="F1 of the map", title=title)
        for curve in result["tree_curves"]:
            _draw_f1(panels[1], curve["kept"], curve["f1"], curve["pruner"], curve["pruner"] == "random")
            panels[1].set(xlabel="Trees kept", ylabel="F1 of the map", title=f"At {result['labels'][-1]} labels")


def _draw_f1(panel: Any, x: list[float], f1: list[dict[str, float]], name: str, is_baseline: bool) -> None:
    """Draw a curve of mean F1 with a band of one standard deviation. A baseline is dashed."""
    mean, sd = (np.array([point[figure] for point in f1]) for figure in ("mean", "sd"))
    (line,) = panel.plot(x, mean, "o--" if is_baseline else "o-", label=name)
    panel.fill_between(x, mean - sd, mean + sd, color=line.get_color(), alpha=0.12)
