"""The commands that run a simulated expert or an experiment: demo, simulate, compare and sizes."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Context, Option

from egeria_al.cli import options as o
from egeria_al.cli.figures import show_areas, show_beds, show_verdicts
from egeria_al.cli.output import progress_bar, quoted, say, short_path, show, show_json, show_table, suggest
from egeria_al.core.errors import OutputExistsError
from egeria_al.core.files import first_free_name

MARKS = {"win": "+", "tie": " ", "loss": "-"}


def demo(
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="A new or empty folder. Default: egeria-demo.")
    ] = None,
    seed: o.Seed = 0,
) -> None:
    """Run a season on two synthetic flights, with a simulated expert.

    \b
    Example:
      egeria demo
    """
    folder = folder or first_free_name(Path("egeria-demo"))
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise OutputExistsError(f"{folder}: is not empty. Name a new folder for the demo.")
    say("The first run takes about half a minute longer, because it compiles some code.")
    from egeria_al.experiments.demo import run_demo

    result = run_demo(folder, seed, say)
    show()
    show_areas(result.project.estimate(result.change.after), result.project.units, "egeria")
    truly = " and ".join(f"{share:.1%} of {survey}" for survey, share in result.true_shares.items())
    show(f"By the masks, egeria truly covers {truly}.\n")
    show_verdicts(result.change, "egeria", result.project.units)
    show_beds(result.change.beds(), result.project.units)
    show(f"\nReport: {short_path(folder / 'report.html')}")
    show(f"Evidence for a regulator: {short_path(folder / 'evidence.zip')}")
    show(f"Maps for a GIS: {short_path(folder / 'maps')}\nBeds for the boat: {short_path(folder / 'change')}")
    show(f"Image and map: {short_path(folder / 'image-and-map.png')}")
    say(f"\nTo go on by hand: egeria label --project {quoted(folder)}")
    say("With your own imagery: egeria init DIR IMAGE... --classes water,land,egeria")


def simulate(
    context: Context,
    images: o.Images,
    masks: Annotated[Path, Option(help="A folder with a mask named after each image.")],
    classes: o.Classes,
    values: Annotated[
        str, Option(help="What mask values mean, as 0=water,255=egeria. 'codes': the classes from 0.")
    ] = "codes",
    strategies: Annotated[
        str, Option("--strategies", help="The strategies to compare. Random sampling is always added.")
    ] = "disagreement",
    pruners: Annotated[str, Option("--pruners", help="The pruners to compare.")] = "drep",
    labels: Annotated[str, Option(help="The numbers of labels at which the map is scored.")] = "25,50,100,200",
    trees: Annotated[
        str, Option(help="The budgets at which each pruner is scored, beside random members.")
    ] = "5,9,15,33",
    runs: Annotated[int, Option(min=1, help="Runs to average.")] = 3,
    mistakes: Annotated[float, Option(min=0, max=1, help="The share of answers given wrongly.")] = 0,
    tile_size: o.TileSize = "auto",
    output: o.Plot = None,
    bands: o.Bands = None,
    collar: o.Collar = None,
    clouds: o.Clouds = None,
    nodata: o.NoData = None,
    scale: o.Scale = None,
    offset: o.Offset = None,
    white_level: o.WhiteLevel = None,
    crs: o.Crs = None,
    pixel_size: o.PixelSize = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Plot map quality against labels, with a simulated expert.

    \b
    Example:
      egeria simulate sample_images/june --masks sample_images/masks --classes water,land,egeria -o f1.png
    """
    counts, budgets = _whole_numbers(labels, "--labels"), _whole_numbers(trees, "--trees") if trees else []
    output = o.plot_path(output, "simulate.png", json, overwrite)
    from egeria_al import experiments

    with progress_bar("Simulating") as progress:
        result = experiments.simulate(
            images,
            masks,
            o.split_commas(classes),
            values=values,
            strategies=o.split_commas(strategies),
            pruners=o.split_commas(pruners),
            labels=counts,
            trees=budgets,
            runs=runs,
            mistakes=mistakes,
            tile_size=tile_size,
            plot=output,
            seed=seed,
            jobs=jobs,
            progress=progress,
            **o.reading_options(context),
        )
    if json:
        show_json(result)
        return
    show(f"F1 of the map, as a mean over classes, by labels from a simulated expert; {runs} runs")
    rows = [(curve["strategy"], curve["pruner"], *_format_scores(curve)) for curve in result["curves"]]
    show_table(("strategy", "pruner", *map(str, result["labels"])), rows, text_columns=2)
    if rows := [(curve["pruner"], *_format_scores(curve)) for curve in result["tree_curves"]]:
        show(f"The same at {result['labels'][-1]} labels, by the budget of trees")
        show_table(("pruner", *map(str, result["trees"])), rows)
    show(f"Wrote {output}")
    suggest(f"init DIR IMAGE... --classes {classes}")


def _whole_numbers(text: str, option: str) -> list[int]:
    """Parse positive whole numbers separated by commas, or raise a usage error that names the option."""
    if not all(part.isdecimal() and int(part) > 0 for part in o.split_commas(text) or [""]):
        raise BadParameter("give whole numbers, as 25,50,100", param_hint=option)
    return [int(part) for part in o.split_commas(text)]


def _format_scores(curve: dict[str, Any]) -> list[str]:
    """Format each F1 of a curve as its mean and standard deviation."""
    return [f"{f1['mean']:.3f} ±{f1['sd']:.3f}" for f1 in curve["f1"]]


class Protocol(StrEnum):
    """The choices of --protocol."""

    drep = "drep"
    lvfd = "lvfd"
    both = "both"


def compare(
    data: Annotated[list[Path], Argument(metavar="DATA...", help="CSV files, or project folders for their labels.")],
    protocol: Annotated[Protocol, Option(help="The paper whose experiment is run.")] = Protocol.both,
    runs: Annotated[int | None, Option(min=1, help="Default: 30 for drep; 5 of three folds each for lvfd.")] = None,
    target: o.Target = None,
    output: o.Plot = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Compare pruners by the protocols of the DREP and LVFd papers.

    \b
    Example:
      egeria compare sonar.csv vote.csv --protocol drep -o errors.png
    """
    output = o.plot_path(output, "compare.png", json, overwrite)
    from egeria_al.experiments import compare_pruners

    with progress_bar("Comparing") as progress:
        results = compare_pruners(
            data, protocol.value, runs=runs, target=target, plot=output, seed=seed, jobs=jobs, progress=progress
        )
    if json:
        show_json(results)
        return
    for name, result in results.items():
        _show_comparison(name, result)
    show(f"Wrote {output}")
    suggest(f"sizes {quoted(data[0])}")


def _show_comparison(protocol: str, result: dict[str, Any]) -> None:
    """Print one protocol's tables of test errors and ensemble sizes, with the significance tests."""
    methods, sets = result["methods"], result["sets"]
    show(
        f"{protocol} protocol, {result['runs']} runs. Test error in %; "
        "+ and - mark a win or loss against bagging (paired t-test at 0.1)"
    )
    rows = [
        (
            s["name"],
            *(
                f"{100 * m['error']['mean']:.1f} ±{100 * m['error']['sd']:.1f}{MARKS[m['against_bagging']]}"
                for m in s["methods"].values()
            ),
        )
        for s in sets
    ]
    rows.append(("mean", *(f"{100 * m['error']:.2f} " for m in methods.values())))
    rows.append(("win/tie/loss", "", *("{win}/{tie}/{loss} ".format(**m) for m in list(methods.values())[1:])))
    if ranks := result["friedman"]:
        rows.append(
            (
                "mean rank",
                *(f"{ranks['mean_ranks'][name]:.2f} " if name in ranks["mean_ranks"] else "" for name in methods),
            )
        )
    show_table(("data", *methods), rows)
    if ranks:
        show(
            f"Friedman p = {ranks['p_value']:.2g}. Bonferroni-Dunn critical difference at 0.1: "
            f"{ranks['critical_difference']:.3f}"
        )
    show("\nMembers")
    rows = [(s["name"], *("{mean:.1f} ±{sd:.1f}".format(**m["size"]) for m in s["methods"].values())) for s in sets]
    show_table(("data", *methods), [*rows, ("mean", *(f"{m['size']:.1f}" for m in methods.values()))])
    for s in (s for s in sets if s["committees"]):
        show(
            f"{s['name']} committees: "
            + ", ".join(f"{name} {size['mean']:.1f} ±{size['sd']:.1f}" for name, size in s["committees"].items())
        )
    show()


def sizes(
    data: Annotated[Path, Argument(help="A CSV file, or a project folder for its labels.")],
    target: o.Target = None,
    output: o.Plot = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Show error and diversity at the LVFd paper's 18 ensemble sizes.

    \b
    Example:
      egeria sizes sonar.csv -o sizes.png
    """
    output = o.plot_path(output, "sizes.png", json, overwrite)
    from egeria_al.experiments import study_sizes

    with progress_bar("Folds") as progress:
        study = study_sizes(data, target=target, plot=output, seed=seed, jobs=jobs, progress=progress)
    if json:
        show_json(study)
        return
    rows = [
        (row["size"], *(f"{100 * row[f]['mean']:.1f} ±{100 * row[f]['sd']:.1f}" for f in ("error", "diversity")))
        for row in study["sizes"]
    ]
    show_table(("members", "error, %", "diversity, %"), rows, text_columns=0)
    show(f"Means of {study['folds']} folds. Wrote {output}")
    suggest(f"compare {quoted(data)}")
