"""A survey's maps, kept in the cache, and the models that audits belong to."""

import shutil
from pathlib import Path

from egeria_al.errors import EgeriaError
from egeria_al.files import PathLike, replacing
from egeria_al.imagery.identity import digest, fingerprint
from egeria_al.imagery.inspect import read_header
from egeria_al.imagery.zones import Zones
from egeria_al.mapping.job import MapJob
from egeria_al.mapping.mosaic import Mosaic, Sheet
from egeria_al.mapping.workers import Progress, Report, Workers, start_workers
from egeria_al.model.contents import Contents
from egeria_al.project.workspace import AUDITED_MODELS, CACHE, Workspace
from egeria_al.store.catalog import Entry


def as_zones(zones: PathLike | Zones | None) -> Zones | None:
    return zones if zones is None or isinstance(zones, Zones) else Zones.read(Path(zones))


def audited_model_path(work: Workspace, model: str) -> Path:
    return work.folder / AUDITED_MODELS / f"{model}.model"


def project_codes(work: Workspace, model: Contents) -> list[int]:
    """The project's code for each of a model's classes, matched by name."""
    codes = [work.classes.find(name) for name in model.classes]
    if unknown := [name for code, name in model.legend.names.items() if codes[code] is None]:
        raise EgeriaError(
            f"The model has classes that the project lacks: {', '.join(unknown)}. Use `egeria classes add`."
        )
    return [code or 0 for code in codes]


def mosaic(work: Workspace, model: Contents, entries: list[Entry], zones: Zones | None, report: Report) -> Mosaic:
    """Map the images that the model has not mapped yet."""
    folder = work.folder / CACHE / "maps" / model.id
    if not folder.exists():
        audited = {path.stem for path in (work.folder / AUDITED_MODELS).glob("*.model")}
        for outdated in sorted(folder.parent.glob("*"), key=lambda path: path.stat().st_mtime)[:-1]:
            if outdated.name not in audited:
                shutil.rmtree(outdated, ignore_errors=True)

    def job(entry: Entry, workers: Workers, progress: Progress) -> tuple[int, Sheet]:
        return entry.id, _sheet(work, model, entry, folder, workers, progress)

    with start_workers() as workers:
        sheets = dict(workers.share_out(job, [(entry, entry.image) for entry in entries], report))
    return Mosaic([sheets[entry.id] for entry in entries], zones)


def _sheet(work: Workspace, model: Contents, entry: Entry, folder: Path, workers: Workers, progress: Progress) -> Sheet:
    image = entry.image
    if work.problem(entry) is None and read_header(image.path, entry.options).ground != image.ground:
        work.complain(f"{image.path}: its georeferencing has changed. The old one counts until you `egeria add` it.")
    if model.expected != work.expected:
        image = model.expected.conform(image, entry.options, "model")
        for remark in set(image.remarks) - set(entry.image.remarks):
            work.complain(f"{image.path}: {remark}.")
    tiling = model.expected.tiling(image)
    name = digest(entry.fingerprint, tiling.key, image.ground)
    sheet = Sheet(image.path, image.ground, image.bounds, folder / f"{name}.tif", folder / f"{name}-confidence.tif")
    paths, seal = (sheet.classes, folder / f"{name}-confidence.tif"), folder / f"{name}.checksum"
    if seal.exists() and all(map(Path.exists, paths)) and seal.read_bytes() == _checksum(paths):
        progress(image.pixels)
    else:
        parts = None if image.is_small else folder / name
        job = MapJob(work.described(entry, tiling, workers), model.painter, model.legend, True, parts)
        summary = job.paint(workers, progress)
        job.write_confidence(paths[1])
        job.write_classes(paths[0], summary, name)
        with replacing(seal, durable=False) as draft:
            draft.write_bytes(_checksum(paths))
        shutil.rmtree(folder / name, ignore_errors=True)
    return sheet


def _checksum(paths: tuple[Path, ...]) -> bytes:
    return " ".join(map(fingerprint, paths)).encode()
