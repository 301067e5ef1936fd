"""Rewriting the library's messages for the command line.

The library names arguments and calls as Python spells them. Here `overwrite=True` becomes --overwrite, and
`Project.relink(FOLDER)` becomes `egeria images relink FOLDER`.
"""

import ast
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from egeria_al.core.errors import EgeriaError

# The arguments whose flag is their own name with hyphens, and then those whose flag has another name.
PLAIN_ARGUMENTS = (
    *("adapt", "add_classes", "alone", "as_labels", "as_points", "audit", "bands", "buffer", "classes", "collar"),
    *(
        "clouds",
        "cover",
        "crs",
        "field",
        "group",
        "image",
        "jobs",
        "layer",
        "min_patch",
        "model",
        "new",
        "nodata",
        "offset",
    ),
    *("order", "overwrite", "patch_classes", "patches", "pixel_size", "recipe", "scale", "scheduler", "seed"),
    *("simplify", "since", "steady", "strategy", "survey", "tile_size", "trees", "values", "white_level", "zones"),
)
FLAGS = {name: f"--{name.replace('_', '-')}" for name in PLAIN_ARGUMENTS}
FLAGS |= {"folder": "-o", "n": "--points", "name": "--class", "first_date": "--from", "last_date": "--until"}
FLAGS |= {"align": "--align", "aligned": "--aligned", "date": "--date"}
FLAGS["target"] = "--field"  # in messages, only the class column of an experiment's table

COMMANDS = {
    "label_in_terminal": "label",
    "Model.classify_all": "classify --model",
    "Model.save": "train -o",
    "Project.add": "add",
    "Project.add_class": "classes add",
    "Project.align_survey": "surveys align",
    "Project.audit": "audit",
    "Project.audit_change": "audit --change",
    "Project.audits": "audit --list",
    "Project.change": "change",
    "Project.classify_all": "classify",
    "Project.configure": "set",
    "Project.create": "init",
    "Project.edits": "edits list",
    "Project.export_labels": "labels export",
    "Project.export_points": "audit --export",
    "Project.images": "images list",
    "Project.import_labels": "labels import",
    "Project.map": "map",
    "Project.merge": "merge",
    "Project.merge_classes": "classes merge",
    "Project.plan_audit": "audit --plan",
    "Project.query": "label",
    "Project.relink": "images relink",
    "Project.remove": "images remove",
    "Project.remove_edits": "edits remove",
    "Project.rename_survey": "surveys rename",
    "Project.reread": "images reread",
    "Project.set_area": "set --area",
    "Project.set_zones": "set --zones",
    "Project.undo": "labels undo",
    "Report": "report",
    "Report.write_csv": "report --csv",
}

ARGUMENT = re.compile(rf"`({'|'.join(FLAGS)})=([^`]*)`")
CALL = re.compile(rf"`({'|'.join(map(re.escape, COMMANDS))})(?:\(([^`]*)\))?`")
NEXT_KEYWORD = re.compile(rf", (?=(?:{'|'.join(FLAGS)})=)")


def for_command_line(message: str) -> str:
    """Replace the Python arguments and calls in a message by flags and commands."""
    message = ARGUMENT.sub(lambda match: _option(match[1], match[2]), message)
    return CALL.sub(lambda match: _command(match[1], match[2] or ""), message)


def shell_word(text: str) -> str:
    """Quote text so that this system's shell reads it as one word."""
    if os.name != "nt":
        return shlex.quote(text)
    return text if re.fullmatch(r"[\w.,:=+/\\-]+", text) else f'"{text}"'


@contextmanager
def flags_with_prefix(prefix: str) -> Iterator[None]:
    """Rewrite `layer=` and `field=` as --PREFIX-layer and --PREFIX-field in any `EgeriaError` from the block."""
    try:
        yield
    except EgeriaError as error:
        raise type(error)(re.sub(r"`(layer|field)=`", rf"--{prefix}-\1", str(error))) from error


def _command(call: str, arguments: str) -> str:
    """Return the command, in backticks, that matches a Python call and the text of its arguments."""
    words = ["egeria", COMMANDS[call]]
    for argument in filter(None, NEXT_KEYWORD.split(arguments)):
        name, is_keyword, value = argument.partition("=")
        words.append(_option(name, value) if is_keyword and name in FLAGS else " ".join(_items(argument)))
    return f"`{' '.join(words)}`"


def _option(name: str, value: str) -> str:
    """Return the flag and value that match a keyword argument. False gives the --no- form of the flag."""
    if value == "False":
        return FLAGS[name].replace("--", "--no-")
    return FLAGS[name] if value in ("", "True") else f"{FLAGS[name]} {shell_word(','.join(_items(value)))}"


def _items(value: str) -> list[str]:
    """Return the items of a Python literal as text. A placeholder such as FILE stays as it is."""
    with suppress(ValueError, SyntaxError):
        parsed = ast.literal_eval(value)
        return [str(item) for item in parsed] if isinstance(parsed, list) else [str(parsed)]
    return [value]
