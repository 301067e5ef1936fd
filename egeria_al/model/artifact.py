"""The parts of a trained model, and the reading and writing of its file: a zip archive of JSON and arrays."""

import hashlib
import io
import json
import math
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from egeria_al.core import limits
from egeria_al.core.digest import LENGTH
from egeria_al.core.errors import EgeriaError, InputError, warn
from egeria_al.core.files import PathLike, atomic_write, missing_file
from egeria_al.core.tiles import Array
from egeria_al.imagery.identity import FileVersion, header_hash
from egeria_al.imagery.options import ReadOptions
from egeria_al.mapping.borders import BorderWeights
from egeria_al.mapping.legend import Legend
from egeria_al.model.spec import InputSpec
from egeria_al.model.survey_model import SurveyModel
from egeria_al.model.upgrade import explicit_options, format_1_band_names, parse_old_options

FORMAT = "egeria-model"
VERSION = 3
# Format 1 did not store these values. They must stay as they are, even if new models get other ones.
FORMAT_1_CONSTANTS = {"detail": 0.9, "stands_out": 0.3, "emphasis": 3.0, "same_scale": 1.15}
FORMAT_1_SURVEY = {"name": "", "matched_to": None, "linear_share": 0.3, "near_share": 0, "support": (0, 1)}
# The errors that reading a damaged model file can raise.
DAMAGED_FILE_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ArithmeticError, LookupError, ValueError, TypeError, AttributeError),
)
Loaded = TypeVar("Loaded", bound="ModelArtifact")

DOCUMENT = "model.json"
ARRAY_SUFFIX = ".npy"


@dataclass(frozen=True)
class Training:
    """A record of how a model was trained."""

    pruner: str
    seed: int
    labels: dict[str, int]
    committees: dict[str, list[int]]  # for each class, the numbers of its trees in the best-labelled survey
    basis: str  # a hash of the labels and settings

    def to_json(self) -> dict[str, Any]:
        """Return the values that the model file stores, in the order in which they are hashed."""
        return {
            "pruner": self.pruner,
            "seed": self.seed,
            "labels": self.labels,
            "committees": self.committees,
            "basis": self.basis,
        }


@dataclass(frozen=True)
class KnownImage:
    """An image of the model's project. It is read and mapped as in the project, wherever its file now lies."""

    header_hash: str
    fingerprint: str | None  # format 1 stored none
    options: ReadOptions
    survey: int = 0  # an index into the model's surveys
    # If these still match, the file need not be read to check its fingerprint. They are not part of the model's id.
    size_and_mtime: str | None = None
    # For an image of several files: their paths from its folder, with "" for its own. Not part of the id either.
    files: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class ModelArtifact:
    """A model's parts and its file. `Model` adds the calls that map images."""

    class_names: tuple[str, ...]
    merged: tuple[int, ...]  # class codes that are no longer used
    spec: InputSpec
    options: ReadOptions
    known_images: tuple[KnownImage, ...]
    training: Training
    surveys: tuple[SurveyModel, ...]  # the best labelled first
    border_weights: BorderWeights
    version: int = VERSION
    # A model of an earlier format keeps the document that it was stored with, and so its id.
    old_document: dict[str, Any] | None = None
    needs_explicit_options: bool = False  # see `model.upgrade`

    @property
    def classes(self) -> list[str]:
        """The class names. A map's codes are indices into this list, so a merged class keeps its place."""
        return list(self.class_names)

    @cached_property
    def id(self) -> str:
        """A hash of the model's content. It is recorded in everything that the model makes."""
        whole = hashlib.sha256(json.dumps(self._document()).encode())
        for array in self._arrays().values():
            whole.update(array.tobytes())
        return whole.hexdigest()[:LENGTH]

    @property
    def legend(self) -> Legend:
        """The names of the classes in use by their codes, with the model's id."""
        return Legend({code: name for code, name in enumerate(self.class_names) if code not in self.merged}, self.id)

    def recognise(self, path: Path) -> KnownImage | None:
        """Return the known image that this file is, or None.

        The whole file is read only if its header hash matches that of a known image.
        """
        if not self.known_images:
            return None
        with suppress(OSError):  # the error is reported later, when the image is read
            file_header_hash = header_hash(path)
            for known in self.known_images:
                if known.header_hash != file_header_hash:
                    continue
                if (
                    known.fingerprint is None
                    or FileVersion(path, known.size_and_mtime or "", known.fingerprint).matches()
                ):
                    return known
        return None

    def find_known_image(self, image_header_hash: str, fingerprint: str) -> KnownImage | None:
        """Return the known image with this header hash and fingerprint, or None. No file is read."""
        return self._by_identity.get((image_header_hash, fingerprint)) or self._by_identity.get(
            (image_header_hash, None)
        )

    @cached_property
    def _by_identity(self) -> dict[tuple[str, str | None], KnownImage]:
        """The known images, keyed by header hash and fingerprint."""
        return {(known.header_hash, known.fingerprint): known for known in self.known_images}

    def survey_named(self, name: str) -> SurveyModel | None:
        """Return the part of the model that maps the survey of this name, or None."""
        return next((survey for survey in self.surveys if survey.name == name), None)

    def read_options(self, options: ReadOptions, path: Path, files: Sequence[Path]) -> ReadOptions:
        """Return the options for reading an image. For a model of an old format, add those that it did not store.

        Warns if the model learned from values that format 1 misread.
        """
        if not self.needs_explicit_options:
            return options
        names = None
        with suppress(EgeriaError):  # the error is reported later, when the image is read
            names = format_1_band_names(path, options.bands) if len(files) < 2 else None
        options, differs = explicit_options(options, path, files, names)
        if differs:
            warn(
                f"Model {self.id} learned from bands, a scale or a no-data value that an earlier release misread, and "
                "still reads images that way. In its project, `Project.reread` corrects that; then train again."
            )
        return options

    def save(self, path: PathLike) -> None:
        """Write the model to one file.

        Parameters
        ----------
        path : path
            The file to write. If it exists, it is replaced.

        Raises
        ------
        OutputError
            If the file cannot be written.
        """
        stamps = {"stamps": [known.size_and_mtime for known in self.known_images]} if self.version > 1 else {}
        files = {"files": [k.files for k in self.known_images]} if any(k.files for k in self.known_images) else {}
        write_archive(Path(path), self._document() | stamps | files, self._arrays())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read and check a model file. The file holds only data, and no code from it is run.

        Parameters
        ----------
        path : path
            The file.

        Returns
        -------
        Model
            It has the same id, and makes the same maps, as when it was saved.

        Raises
        ------
        InputError
            If the file is missing or damaged, or was written by a newer release.
        """
        path = Path(path)
        if not path.is_file():
            raise missing_file(path, "model file", "`Model.save(FILE)` writes one")
        fix = "Copy it again, or write a new one with `Model.save(FILE)`."
        try:
            with zipfile.ZipFile(path) as archive:
                document = read_document(archive, fix)
                version = document["version"]
                if document["format"] != FORMAT or version < 1:
                    raise ValueError("another format")
                if version > VERSION:
                    raise InputError(f"{path}: was written by a newer egeria-al (format {version}). Upgrade.")
                arrays = read_arrays(archive)
            try:
                return _assemble(cls, document, arrays)
            except EgeriaError as error:
                raise InputError(f"{path}: {error}") from None
        except DAMAGED_FILE_ERRORS as error:
            raise InputError(f"{path}: damaged, or not an egeria model ({str(error)[:80]}). {fix}") from error

    def _document(self) -> dict[str, Any]:
        """Return the part of the file's JSON document that the id is a hash of."""
        if self.old_document:
            return self.old_document
        document = {
            "format": FORMAT,
            "version": self.version,
            "classes": self.class_names,
            "merged": self.merged,
            "expected": self.spec.to_json(),
            "columns": self.spec.recipe.columns,
            "options": self.options.to_json(),
        }
        images = [
            {"glance": k.header_hash, "fingerprint": k.fingerprint, "options": k.options.to_json(), "survey": k.survey}
            for k in self.known_images
        ]
        constants = {
            "detail": self.border_weights.detail,
            "stands_out": self.border_weights.stands_out,
            "emphasis": self.border_weights.emphasis,
            "same_scale": self.spec.same_scale,
        }
        return document | {
            "images": images,
            "training": self.training.to_json(),
            "constants": constants,
            "surveys": [survey.document() for survey in self.surveys],
        }

    def _arrays(self) -> dict[str, Array]:
        """Return all arrays by their names in the file. After format 1, a name begins with its survey's index."""
        if self.version == 1:
            return self.surveys[0].arrays()
        return {
            f"{i}/{name}": array for i, survey in enumerate(self.surveys) for name, array in survey.arrays().items()
        }


def _assemble(model_class: type[Loaded], document: dict[str, Any], arrays: dict[str, Array]) -> Loaded:
    """Build a model from the document and the arrays of a file of any format, and check that its parts fit together."""
    training = Training(**document["training"])
    if document["version"] == 1:
        constants = FORMAT_1_CONSTANTS
        known = [
            KnownImage(image_header_hash, None, parse_old_options(options)[0])
            for image_header_hash, options in document["overrides"].items()
        ]
        parts = [(FORMAT_1_SURVEY | {"basis": training.basis, "familiar_reach": document["familiar_reach"]}, arrays)]
    else:
        constants = document["constants"]
        listed = document.get("files", [()] * len(document["images"]))
        known = [
            KnownImage(
                image["glance"],
                image["fingerprint"],
                parse_old_options(image["options"])[0],
                image["survey"],
                size_and_mtime,
                tuple(map(str, files)),
            )
            for image, size_and_mtime, files in zip(document["images"], document["stamps"], listed, strict=True)
        ]
        parts = [(survey, _in_folder(arrays, f"{i}/")) for i, survey in enumerate(document["surveys"])]
    spec = InputSpec.from_json(document["expected"], constants["same_scale"])
    if tuple(document["columns"]) != spec.recipe.columns:
        raise ValueError("its features are not those of its recipe")
    options, needs_explicit_options = parse_old_options(document["options"])
    is_old = document["version"] < VERSION
    artifact = model_class(
        class_names=tuple(document["classes"]),
        merged=tuple(map(int, document["merged"])),
        spec=spec,
        options=options,
        known_images=tuple(known),
        training=training,
        surveys=tuple(SurveyModel.assemble(*part, spec.recipe) for part in parts),
        border_weights=BorderWeights(constants["detail"], constants["stands_out"], constants["emphasis"]),
        version=document["version"],
        old_document={key: value for key, value in document.items() if key not in ("stamps", "files")}
        if is_old
        else None,
        needs_explicit_options=is_old and needs_explicit_options,
    )
    if not (_classes_fit(artifact) and _surveys_fit(artifact)):
        raise ValueError("its parts do not fit together")
    return artifact


def _in_folder(arrays: dict[str, Array], folder: str) -> dict[str, Array]:
    """Return the arrays whose names begin with `folder`, keyed by the rest of the name."""
    return {name.removeprefix(folder): array for name, array in arrays.items() if name.startswith(folder)}


def _surveys_fit(artifact: ModelArtifact) -> bool:
    """Tell whether each known image has a valid survey index, and (after format 1) each survey has a standing."""
    count = len(artifact.surveys)
    return all(isinstance(known.survey, int) and 0 <= known.survey < count for known in artifact.known_images) and (
        artifact.version == 1 or all(survey.standing for survey in artifact.surveys)
    )


def _classes_fit(artifact: ModelArtifact) -> bool:
    """Tell whether the class names are valid and distinct, and the stored codes, counts and committees valid."""
    classes = artifact.class_names
    codes = np.concatenate([survey.scorer.codes for survey in artifact.surveys])
    return (
        2 <= len(set(classes)) == len(classes) <= limits.CLASSES
        and all(isinstance(name, str) and limits.is_name(name) for name in classes)
        and codes.max() < len(classes)
        and not set(artifact.merged) & set(codes.tolist())
        and all(isinstance(count, int) for count in artifact.training.labels.values())
        and all(isinstance(seats, list) for seats in artifact.training.committees.values())
    )


def write_archive(path: Path, document: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Write a JSON document and arrays as one zip file, atomically."""
    with atomic_write(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        # A plain ZipInfo has a fixed date, so equal models give identical files.
        archive.writestr(zipfile.ZipInfo(DOCUMENT), json.dumps(document, indent=1), zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            data = io.BytesIO()
            np.save(data, np.ascontiguousarray(array), allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(name + ARRAY_SUFFIX), data.getvalue(), zipfile.ZIP_DEFLATED)


def read_document(archive: zipfile.ZipFile, fix: str) -> dict[str, Any]:
    """Read a model file's JSON document. Raise `InputError`, with the advice `fix`, if the file unpacks too large."""
    size = sum(entry.file_size for entry in archive.infolist())
    limits.check(archive.filename, "bytes unpacked", size, limits.MODEL_BYTES, fix)
    document: dict[str, Any] = json.loads(archive.read(DOCUMENT))
    return document


def read_arrays(archive: zipfile.ZipFile) -> dict[str, Array]:
    """Read all the arrays in a model file, by name."""
    names = [name for name in archive.namelist() if name.endswith(ARRAY_SUFFIX)]
    return {name.removesuffix(ARRAY_SUFFIX): _read_array(archive.read(name)) for name in names}


def _read_array(data: bytes) -> Array:
    """Parse the bytes of a .npy file of numbers. Raise `ValueError` if they do not match their header.

    NumPy's own loader would first allocate as much memory as the header claims to need.
    """
    stream = io.BytesIO(data)
    try:
        np.lib.format.read_magic(stream)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    except Exception as error:  # NumPy's header parser raises errors of many types
        raise ValueError("an array has no header") from error
    if fortran or dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != len(data) - stream.tell():
        raise ValueError("an array is not what its header says")
    return np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape).copy()
