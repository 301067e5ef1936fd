"""Everything public is documented and importable, and its examples run."""

import dataclasses
import doctest
import inspect
import re
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version

import pytest
from numpydoc.docscrape import NumpyDocString

import egeria_al
from egeria_al import Project
from scenes import CLASSES, ROOT, expecting

MODULES = [import_module(name) for name in ("egeria_al", "egeria_al.ensemble", "egeria_al.experiments")]
EXPORTED = {name: getattr(module, name) for module in MODULES for name in module.__all__ if name[0] != "_"}
INHERITED = {"Model": ("load", "save", "classes")}


def members(kind):
    inherited = {name: inspect.getattr_static(kind, name) for name in INHERITED.get(kind.__name__, ())}
    return inherited | dict(vars(kind))


def public_things():
    for name, thing in EXPORTED.items():
        yield name, thing
        for member, value in members(thing).items() if inspect.isclass(thing) else ():
            own = value.fget if isinstance(value, property) else getattr(thing, member, None)
            is_function = callable(own) and inspect.isroutine(own)  # a cached property passes for a routine
            if member[0] != "_" and is_function and (own.__module__ or "").startswith("egeria_al"):
                yield f"{name}.{member}", value if isinstance(value, property) else own


PUBLIC = dict(public_things())
FUNCTIONS = {name: thing for name, thing in PUBLIC.items() if inspect.isroutine(thing)}


def listed(thing, section):
    entries = NumpyDocString(inspect.getdoc(thing))[section]
    return {name.strip("* ") for entry in entries for name in entry.name.split(",")}


def test_everything_has_a_docstring():
    assert [name for name, thing in PUBLIC.items() if not thing.__doc__] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_parameters_and_results_are_described(name):
    signature = inspect.signature(FUNCTIONS[name])
    assert listed(FUNCTIONS[name], "Parameters") == set(signature.parameters) - {"self"}
    described = NumpyDocString(inspect.getdoc(FUNCTIONS[name]))
    assert bool(described["Returns"] or described["Yields"]) == (signature.return_annotation not in (None, "None"))


@pytest.mark.parametrize("name", [name for name, thing in EXPORTED.items() if "__dataclass_fields__" in vars(thing)])
def test_fields_are_described(name):
    fields = {field.name for field in dataclasses.fields(EXPORTED[name]) if field.name[0] != "_"}
    assert listed(EXPORTED[name], "Attributes") == fields


def test_every_type_that_is_returned_can_be_imported():
    ours = {
        name
        for path in (ROOT / "egeria_al").rglob("*.py")
        for name in re.findall(r"^class (\w+)", path.read_text("utf-8"), re.M)
    }
    annotations = []
    for thing in PUBLIC.values():
        if inspect.isclass(thing) and "__dataclass_fields__" in vars(thing):
            annotations += [field.type for field in dataclasses.fields(thing) if field.name[0] != "_"]
        elif not inspect.isclass(thing):
            annotations.append(inspect.signature(getattr(thing, "fget", thing)).return_annotation)
    returned = ours & set(re.findall(r"\w+", str(annotations)))
    returned -= {"ReportData", "Session"}  # for the report and the screen, and documented as internal
    assert {"Tile", "Label", "Point", "Estimates", "Change", "ClassMap"} <= returned <= set(egeria_al.__all__)


def test_the_version_is_the_installed_one():
    assert egeria_al.__version__ == version("egeria-al")


def test_importing_the_package_loads_no_dependency():
    code = "import sys, egeria_al; sys.exit(bool({'numpy', 'typer'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.fixture(scope="module")
def example_folder(tmp_path_factory):
    """What the examples take for granted: the sample, a labelled and audited project, and its model."""
    folder = tmp_path_factory.mktemp("examples")
    shutil.copytree(ROOT / "sample_images", folder / "sample_images")
    with Project.create(folder / "delta", folder / "sample_images" / "june", CLASSES, survey="june") as project:
        project.import_labels(folder / "sample_images" / "masks", values="codes")
        project.train().save(folder / "june.model")
        truth = project.read_masks(folder / "sample_images" / "masks")
        for point in project.audit(40):
            project.answer(point, CLASSES[truth[point.image][point.y, point.x]])
    return folder


@expecting("unlike anything labelled", "A new audit")
@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if ">>>" in (thing.__doc__ or "")])
def test_the_example_runs(name, example_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_folder, tmp_path / "here"))
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), dict(EXPORTED), name, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0
