"""Mapping many images: all are checked first, and one that fails does not stop the rest."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path

from egeria_al.errors import EgeriaError
from egeria_al.imagery.discover import MAP_TAG
from egeria_al.imagery.image import Image
from egeria_al.imagery.reader import open_raster
from egeria_al.mapping.job import SMALL_PIXELS, SOURCE_TAG, SUMMARY_TAG, Summary
from egeria_al.mapping.workers import Progress, Workers, no_progress
from egeria_al.model.request import Outputs, Request, unfamiliar_remark


@dataclass(frozen=True)
class Outcome:
    """A summary, or else an error."""

    image: Path
    map: Path
    summary: Summary | None = None
    error: str | None = None
    remarks: tuple[str, ...] = ()
    was_kept: bool = False


@dataclass(frozen=True, eq=False)
class Task:
    request: Request
    outputs: Outputs
    header: Image

    @property
    def pixels(self) -> int:
        return self.header.width * self.header.height

    def run(self, workers: Workers | None = None, progress: Progress = no_progress) -> Outcome:
        image, path = self.request.image, self.outputs.classes
        try:
            tiling = self.request.tiling()
            summary = self.request.write(tiling, self.outputs, workers or Workers(), progress)
        except EgeriaError as error:
            return Outcome(image, path, error=str(error))
        except OSError as error:
            return Outcome(image, path, error=f"{image}: {error}. Check its drive, then run the command again.")
        return Outcome(image, path, summary, remarks=_remarks(tiling.image, summary))


def _remarks(image: Image, summary: Summary) -> tuple[str, ...]:
    return (*image.remarks, *filter(None, [unfamiliar_remark(summary.unfamiliar_share)]))


def output_stems(images: list[Path]) -> list[str]:
    """Each image's stem; where two share one, told apart by suffix, then by their folders."""
    stems = [image.stem for image in images]
    for depth in range(max((len(image.absolute().parts) for image in images), default=0)):
        taken = Counter(stem.casefold() for stem in stems)
        names = Counter(image.name.casefold() for image in images)
        twins = Counter((image.parent, image.stem.casefold()) for image in images)
        for i, image in enumerate(images):
            if taken[stems[i].casefold()] > 1:
                levels = depth + (names[image.name.casefold()] > 1)
                folders = image.absolute().parts[1:-1][-levels:] if levels else ()
                suffix = [image.suffix[1:]] if not folders or twins[image.parent, image.stem.casefold()] > 1 else []
                stems[i] = "-".join([*(re.sub(r"^\.+", "", folder) for folder in folders), image.stem, *suffix])
    return stems


def plan(requests: list[Request], outputs: list[Outputs], overwrite: bool) -> tuple[list[Task], list[Outcome]]:
    """The work to do, and the outcomes known already: bad images, and maps that an earlier run finished."""
    inputs = {request.image.resolve() for request in requests}
    written: dict[str, Path] = {}
    for request, files in zip(requests, outputs, strict=True):
        for path in files.paths:
            if path.resolve() in inputs:
                raise EgeriaError(f"{path} is an input and would be replaced. Choose another folder with -o.")
            if (other := written.setdefault(str(path).casefold(), request.image)) != request.image:
                raise EgeriaError(f"{other} and {request.image} would both be written to {path}. Rename one of them.")
    tasks, known = [], []
    for request, files in zip(requests, outputs, strict=True):
        try:
            header = request.check()
            finished = None if overwrite else _finished(request, files)
        except EgeriaError as error:
            known.append(Outcome(request.image, files.classes, error=str(error)))
            continue
        if finished:
            known.append(Outcome(request.image, files.classes, finished, remarks=_remarks(header, finished), was_kept=True))
        else:
            tasks.append(Task(request, files, header))
    return tasks, known


def _finished(request: Request, outputs: Outputs) -> Summary | None:
    """The summary of a map that this very request made. Raises if something else is in the way."""
    present, source = [path for path in outputs.paths if path.exists()], request.source()
    tags = _tags(outputs.classes) if outputs.classes in present else {}
    is_ours = tags.get(SOURCE_TAG) == source
    for path in present:
        if not (is_ours if path == outputs.classes else outputs.is_claimed(path, source)):
            same_model = tags.get(MAP_TAG) == request.model.id
            cause = "was made from another image or with other options" if same_model else "is not this model's work"
            raise EgeriaError(f"{path} exists and {cause}. Pass --overwrite to replace it, or choose another -o.")
    return Summary.from_json(tags[SUMMARY_TAG]) if present == outputs.paths else None


def _tags(path: Path) -> dict[str, str]:
    try:
        with open_raster(path) as dataset:
            return dict(dataset.tags())
    except EgeriaError:
        return {}


def run(tasks: list[Task], workers: Workers, progress: Callable[[float], None]) -> Iterator[Outcome]:
    """Small images go to a worker each; a large one is shared out block by block."""
    small = {task.request.image: task for task in tasks if task.pixels <= SMALL_PIXELS}
    try:
        for outcome in workers.run(Task.run, small.values()):
            progress(small[outcome.image].pixels)
            yield outcome
        yield from (task.run(workers, progress) for task in tasks if task.pixels > SMALL_PIXELS)
    except CancelledError as error:
        raise EgeriaError("The cluster dropped the work. Run the command again; what is finished is kept.") from error
