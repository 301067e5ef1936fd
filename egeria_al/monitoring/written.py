"""Recording which maps, beds and reports were written, so that a hint can name the command that renews them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from egeria_al.core.digest import digest
from egeria_al.core.errors import EgeriaError
from egeria_al.core.files import atomic_write, remove_drafts
from egeria_al.imagery.identity import size_and_mtime
from egeria_al.learning.dataset import FeatureStore
from egeria_al.learning.surveys import Surveys
from egeria_al.monitoring.audited_maps import MapInputs
from egeria_al.store.workspace import Workspace

WRITTEN_FILE = "written.json"
MAP, CHANGE, REPORT = "map", "change", "report"  # the commands
MAIN = "-o"  # the option that names a command's main output
USUAL_FOLDERS = {MAP: "maps", CHANGE: "change"}
SITE_SETTINGS = ("zone_fields", "zone_group", "units")


class Written(NamedTuple):
    """The record of one output of a command."""

    inputs: str  # a hash of what it was made from
    option: str  # the option that names it
    file: str | None  # relative to the project if it lies inside; None if the command cannot write it again
    state: str  # the file's size and modification time
    project: str  # where the project was then
    arguments: list[str]
    new_beds: int  # how many of them were unconfirmed


def inputs_hash(store: FeatureStore, command: str, surveys: Sequence[str], has_sites: bool = True) -> str:
    """Return a hash of what a command's outputs on some surveys are made from. It changes when they go out of date."""
    workspace, trained = store.workspace, Surveys.of(store)
    settings = workspace.catalog.now.settings
    values: list[object] = [workspace.classes.identity, workspace.colours, workspace.target]
    for survey in surveys:
        basis = trained.basis(survey) if trained.has_map(survey) else None
        values += [basis, MapInputs.present(workspace, survey).identity(workspace)]
    if has_sites:
        values += [workspace.zones and workspace.zones.identity, *map(settings.get, SITE_SETTINGS)]
    if command == REPORT:
        order = workspace.catalog.now.surveys
        values += [answers_hash(workspace, surveys), workspace.audits.state(order[: order.index(surveys[0])])]
    return digest(*values)


def answers_hash(workspace: Workspace, surveys: Sequence[str]) -> str:
    """Return a hash of all that the audited figures of some surveys depend on. No model is part of that."""
    ground = [(survey, MapInputs.present(workspace, survey).identity(workspace)) for survey in surveys]
    settings = workspace.classes.identity, workspace.target, workspace.steady_margins
    return digest(ground, workspace.audits.state(surveys), settings, workspace.zones and workspace.zones.identity)


def note_written(
    workspace: Workspace,
    command: str,
    surveys: Sequence[str],
    inputs: str,
    file: Path | None,
    arguments: Mapping[str, str] | None = None,
    option: str = MAIN,
    new_beds: int = 0,
) -> None:
    """Record that a command wrote a file. Only hints use the record, so a read-only project goes without.

    `arguments` are the command's other options, by their names in Python, as is an `option` other than `MAIN`.
    `file` is None if they are not enough to write the same file again.
    """
    if workspace.is_read_only:
        return
    with suppress(EgeriaError, OSError), atomic_write(workspace.folder / WRITTEN_FILE, durable=False) as draft:
        remove_drafts(workspace.folder, [workspace.folder / WRITTEN_FILE])
        name, state = None, ""
        if file is not None:
            path, state = file.resolve(), size_and_mtime(file)
            name = (path.relative_to(workspace.folder) if path.is_relative_to(workspace.folder) else path).as_posix()
        words = [word for key, text in (arguments or {}).items() for word in (_flag(key), text)]
        output = Written(inputs, _flag(option), name, state, str(workspace.folder), words, new_beds)
        slot = option if option == MAIN or file is None else option + file.suffix
        record = _read(workspace)
        record.setdefault(_key(command, surveys), {})[slot] = output._asdict()
        draft.write_text(json.dumps(record))


def outputs_of(workspace: Workspace, command: str, surveys: Sequence[str]) -> list[Written]:
    """Return the recorded outputs of a command on some surveys."""
    with suppress(TypeError):
        return [Written(**fields) for fields in _read(workspace).get(_key(command, surveys), {}).values()]
    return []


def renewal(workspace: Workspace, command: str, outputs: Sequence[Written]) -> list[str]:
    """Return the options with which a command writes some outputs again, without those that are not this project's."""
    options, replaces = [], False
    for output in outputs:
        if path := _own_file(workspace, output):
            replaces |= path.exists()
            named = path.parent if command in USUAL_FOLDERS else path
            named = named.relative_to(Path.cwd()) if named.is_relative_to(Path.cwd()) else named
            options += [] if str(named) == USUAL_FOLDERS.get(command) else [output.option, str(named)]
        options += output.arguments
    return [*options, "--overwrite"] if replaces else options


def _own_file(workspace: Workspace, output: Written) -> Path | None:
    """Return the path of an output, or None if writing it again might replace the work of another project."""
    if output.file is None:
        return None
    path = workspace.folder / output.file
    if path.is_relative_to(workspace.folder):
        return path
    is_unchanged = not path.exists() or size_and_mtime(path) == output.state
    return path if is_unchanged and output.project == str(workspace.folder) else None


def _flag(name: str) -> str:
    """Spell the name of an argument as the command's option."""
    return name if name == MAIN else f"--{name.replace('_', '-')}"


def _key(command: str, surveys: Sequence[str]) -> str:
    """Return the name under which a command's outputs on some surveys are recorded."""
    return json.dumps([command, *surveys])


def _read(workspace: Workspace) -> dict[str, dict[str, Any]]:
    """Read the whole record. It is empty if the file is missing or damaged."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        stored = json.loads((workspace.folder / WRITTEN_FILE).read_text())
        return {key: outputs for key, outputs in stored.items() if isinstance(outputs, dict)}
    return {}
