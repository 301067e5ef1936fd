"""Loading data sets for the experiments, from CSV files or from a project's labels."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from egeria_al.core.errors import InputError, warn
from egeria_al.core.names import counted, name_key, normalise_heading
from egeria_al.core.tiles import Array
from egeria_al.geo.tables import MISSING, Table, read_table

CLASS_HEADINGS = ("class", "label", "target")
FEWEST_PER_CLASS = 3  # the fewest rows that a class needs
# If more than this share of a column's values are numbers, any text in it is an error rather than a category.
MOSTLY = 0.5
MOST_CATEGORIES = 100


@dataclass(frozen=True, eq=False)
class Dataset:
    """A named table of features `X`, shaped (rows, columns), with the class of each row."""

    name: str
    X: Array
    y: Array  # indices into `classes`
    classes: list[str]


def load(path: Path, target: str | None = None) -> Dataset:
    """Load the labels of a project folder, or a CSV file.

    A CSV file's class column is the one headed `target`, or by default one of `CLASS_HEADINGS`.
    """
    if path.is_dir():
        from egeria_al import Project

        with Project.open(path) as project:
            return _build_dataset(path, project.folder.name, *project.training_data())
    headings = (normalise_heading(target),) if target else CLASS_HEADINGS
    wanted = (
        f"a class column ({target})"
        if target
        else "a class column (class, label or target; else name it with `target=`)"
    )
    table = read_table(
        path, lambda cells: len(cells) > 1 and bool({*map(normalise_heading, cells)} & {*headings}), wanted
    )
    column = table.find(headings)
    rows = [i for i, row in enumerate(table.rows) if column is not None and row[column] not in ("", "?")]
    if column is None or len(rows) < len(table.rows):
        warn(f"{path}: left out {counted(len(table.rows) - len(rows), 'row')} without a class.")
    # The columns are sorted by heading, so that their order in the file does not change the results.
    others = sorted((i for i in range(len(table.headings)) if i != column), key=lambda i: name_key(table.headings[i]))
    features = [feature for i in others for feature in _encode_column(table, rows, i)]
    X = np.column_stack(features) if features else np.zeros((len(rows), 0))
    name = path.name.removesuffix(".gz").rsplit(".", 1)[0]
    return _build_dataset(path, name, X, [table.rows[row][column or 0] for row in rows])


def _encode_column(table: Table, rows: list[int], column: int) -> list[Array]:
    """Encode one column as feature columns: numbers as they are, and categories one-hot. A missing value is NaN.

    Two categories need only one feature column. A column gives none if it is constant, has no heading, or has too many
    different texts.
    """
    numbers, heading = [table.number(row, column) for row in rows], table.headings[column]
    words = [row for row, number in zip(rows, numbers, strict=True) if number is None]
    filled = len(words) + sum(number is not None and number == number for number in numbers)
    if filled and not heading:
        warn(f"{table.path}: column {column + 1} has no heading and is left out.")
        return []
    if words and len(words) < MOSTLY * filled:
        raise table.fault(
            words[0], column, "is not a number like the rest of its column. Correct it, empty it, or remove the row"
        )
    if not words:
        values = np.array(numbers, float)
        if (abs(values) > 1e38).any():
            raise table.fault(rows[int(np.nanargmax(abs(values)))], column, "is too large. Correct it")
        return [values] if len(np.unique(values[~np.isnan(values)])) > 1 else []
    keys = np.array([name_key(table.rows[row][column]) for row in rows])
    is_missing = np.isin(keys, list(MISSING))
    categories = np.unique(keys[~is_missing])
    if len(categories) > min(MOST_CATEGORIES, max(filled // 2, 2)):
        warn(
            f"{table.path}: column {heading!r} holds {len(categories)} different texts, "
            "like names or notes, and is left out."
        )
        return []
    return [np.where(is_missing, np.nan, keys == category) for category in categories[int(len(categories) <= 2) :]]


def _build_dataset(path: Path, name: str, X: Array, labels: list[str]) -> Dataset:
    """Build a data set, and raise `InputError` unless it has two classes, enough rows of each, and a feature."""
    spelling = {name_key(label): label for label in reversed(labels)}
    keys = [name_key(label) for label in labels]
    counts = Counter(keys)
    if len(counts) < 2:
        found = f"only one class, {labels[0]!r}" if labels else "no labelled rows"
        raise InputError(f"{path}: has {found}. Comparing classifiers takes two classes or more.")
    if counts[rarest := min(counts, key=counts.__getitem__)] < FEWEST_PER_CLASS:
        raise InputError(
            f"{path}: class {spelling[rarest]!r} has only {counts[rarest]} of the {FEWEST_PER_CLASS} rows "
            "that a class needs. "
            "Correct or remove them, or name the class column with `target=`."
        )
    if X.shape[1] == 0:
        raise InputError(f"{path}: no column but the class varies. Add columns of numbers or categories.")
    classes, y = np.unique(keys, return_inverse=True)
    return Dataset(name, X.astype(np.float32), y, [spelling[key] for key in classes])
