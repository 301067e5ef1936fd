"""Map one image with one model, and write the files of that map."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from egeria_al.core.digest import digest
from egeria_al.core.errors import InputError
from egeria_al.core.parallel import ProgressStep, Workers
from egeria_al.features.cache import FeatureCache
from egeria_al.features.tiling import BLOCK, Tiling
from egeria_al.geo.georeference import Georeference
from egeria_al.imagery.cloud_files import with_masks_found
from egeria_al.imagery.header import read_header
from egeria_al.imagery.identity import size_and_mtime
from egeria_al.imagery.image import Image, paths_from_names
from egeria_al.imagery.inspect import inspect_image
from egeria_al.imagery.options import ReadOptions
from egeria_al.mapping.export import MapExport, PatchFormat, PatchOptions
from egeria_al.mapping.job import MapJob, paint_image, summary_tags
from egeria_al.mapping.legend import Colour
from egeria_al.mapping.mosaic import EditOverlay
from egeria_al.mapping.painter import Painter
from egeria_al.mapping.summary import Summary
from egeria_al.model.adapt import NO_ADAPTATION, painter_for
from egeria_al.model.artifact import KnownImage, ModelArtifact

if TYPE_CHECKING:
    from egeria_al.geo.outlines import Outlines


NOTABLY_UNFAMILIAR = 0.1  # an image gets a warning if this share of it is unlike anything labelled
OVERLAY_SIDE = 2400  # the most pixels on a side of the overlay picture


@dataclass(frozen=True)
class Outputs:
    """The paths of the files to write for one image's map. None means that a file is not wanted."""

    classes: Path
    confidence: Path | None = None
    overlay: Path | None = None
    patches: Path | None = None
    patch_options: PatchOptions = field(default=PatchOptions(()))
    is_standalone: bool = False

    def export(self, map_hash: str = "") -> MapExport:
        """Return a `MapExport` of these files for a map with this hash. The paths do not depend on the hash."""
        return MapExport(
            self.classes,
            map_hash,
            patches=(self.patches,) if self.patches else (),
            patch_options=self.patch_options,
            extras=dict.fromkeys(filter(None, (self.confidence, self.overlay))),
            is_standalone=self.is_standalone,
        )

    @property
    def paths(self) -> list[Path]:
        return self.export().paths


@dataclass(frozen=True, eq=False)
class ImageRequest:
    """A request to map one image with one model, with all the settings that affect the map."""

    model: ModelArtifact
    image: Path
    options: ReadOptions
    block: int = BLOCK
    known: KnownImage | None = None
    adapt: bool = True
    area: "Outlines | None" = None  # nothing outside it is mapped
    colours: dict[int, Colour] | None = None
    files: tuple[Path, ...] = ()  # all the files of an image that consists of several
    edits: EditOverlay | None = None
    place: Georeference | None = None  # where a project has moved the image

    @classmethod
    def of(
        cls, model: ModelArtifact, image: Path, adapt: bool, options: dict[str, Any], files: tuple[Path, ...] = ()
    ) -> "ImageRequest":
        """Create a request. The reading `options` override those that the model has stored for this image."""
        known = model.recognise(image)
        stored = known.options if known else model.options.seeking_clouds()
        if known and known.files and all(map(Path.is_file, own := paths_from_names(image, known.files))):
            files = own
        reading = model.read_options(stored.overridden(**options), image, files)
        with suppress(InputError):  # the error is reported later, when the image is inspected
            reading = with_masks_found(reading, image, files)
        return cls(model, image, reading, known=known, adapt=adapt, files=files)

    def painter(self, cache: FeatureCache) -> Painter:
        """Choose the painter for this image, with its light matched if that is needed."""
        return painter_for(self.model, self.known, [cache], self.adapt)

    def check(self) -> Image:
        """Read and return the image's header, which is quick. Raise if it shows that the model cannot map the image."""
        header = read_header(self.image, self.options, self.files)
        self.model.spec.check_bands(header, "model")
        self.model.spec.tiling(header)
        return self._placed(header)

    def inspect(self) -> Image:
        """Read the header and examine the pixels, to find the image's white level and collar."""
        return self._placed(inspect_image(self.image, self.options, self.files, self.model.spec.recipe.bands))

    def _placed(self, image: Image) -> Image:
        """Move an image to `place`, unless its file has been georeferenced anew since."""
        place = self.place
        return replace(image, georeference=place) if place and place.as_filed == image.georeference else image

    def tiling(self, inspected: Image | None = None) -> Tiling:
        """Cut the image into tiles as the model expects. It is inspected first, unless `inspected` is given."""
        spec = self.model.spec
        return spec.tiling(spec.conform(inspected or self.inspect(), self.options, "model"), self.block)

    def map_hash(self) -> str:
        """Hash all that the map is made from: the model, the image and its sidecar files, and the options."""
        header = read_header(self.image, self.options, self.files)
        polygons = [each and each.identity for each in (self.area, self.edits, *filter(None, [self.place]))]
        image = size_and_mtime(self.image), header.to_json(), self.options.to_json()
        return digest(self.model.id, image, self.adapt, self.colours, polygons)

    def write(self, tiling: Tiling, outputs: Outputs, workers: Workers, progress: ProgressStep) -> Summary:
        """Paint the map, write its files, and return its summary."""
        legend = replace(self.model.legend, colours=self.colours)
        map_hash = self.map_hash()
        confidence, runs = bool(outputs.confidence), bool(outputs.patches)
        painting = paint_image(
            tiling, self.painter, legend, outputs.classes, confidence, runs, self.area, self.edits, workers, progress
        )
        with painting as (job, summary):
            if summary.valid_pixels == 0 and self.area is None and self.edits is None:
                raise InputError(
                    f"{self.image}: holds no surveyed pixel, only collar or no data. "
                    "Leave it out, or if it is imagery after all, give `collar='none'` or `nodata='none'`."
                )
            if self.map_hash() != map_hash:
                raise InputError(f"{self.image}: changed while it was read. Try again.")
            patch_format = None
            if outputs.patches:
                from egeria_al.mapping.patch_files import pixel_patch_layer  # loads Shapely

                patch_format = PatchFormat(partial(pixel_patch_layer, job.georeference, legend), "Polygon")
            extras = partial(_write_extras, job, outputs)
            outputs.export(map_hash).write(job, legend, summary_tags(summary), patch_format, extras, workers)
        return summary


def _write_extras(job: MapJob, outputs: Outputs) -> None:
    """Write the confidence and the overlay, if they are wanted. The class map is written already."""
    if outputs.confidence:
        job.write_confidence(outputs.confidence)
    if outputs.overlay:
        from egeria_al.mapping import pictures

        picture = pictures.image_picture(job.cache, OVERLAY_SIDE)
        codes = pictures.map_picture(outputs.classes, picture.shape[1], picture.shape[0])
        tinted = pictures.tint(picture, codes, pictures.OVERLAY_TINT, job.legend.colours)
        pictures.write_png(outputs.overlay, tinted, job.legend.model)


def unfamiliar_remark(share: float) -> str | None:
    """Return a warning that this share of an image is unlike anything labelled, or None if the share is small."""
    if share < NOTABLY_UNFAMILIAR:
        return None
    return f"{share:.0%} of it is unlike anything labelled, so its map is unreliable there until some of it is labelled"


def map_warnings(summary: Summary) -> list[str]:
    """Return the warnings about a map: that it is empty, has much unfamiliar ground, or is matched but unchecked.

    An image in the labelled light, with nothing unfamiliar in it, gets no warning.
    """
    if summary.valid_pixels == 0:
        return ["has no imagery in the ground that is mapped, so its map is empty"]
    found = list(filter(None, [unfamiliar_remark(summary.unfamiliar_share)]))
    if summary.standing and summary.standing.kind == "unchecked" and summary.adaptation != NO_ADAPTATION:
        found.append(f"its map is {summary.standing}")
    return found
