"""The public `Model` class, which maps images with what a project has learned."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from egeria_al.core.errors import ArgumentError, warn
from egeria_al.core.files import PathLike, as_paths
from egeria_al.core.parallel import ProgressCallback, no_progress
from egeria_al.mapping.summary import Standing
from egeria_al.model.artifact import ModelArtifact

if TYPE_CHECKING:
    from egeria_al.geo.zones import Zones
    from egeria_al.imagery.arrays import TemporaryImage
    from egeria_al.model.batch import BatchResult, ImageResult
    from egeria_al.model.class_map import ClassMap


class Model(ModelArtifact):
    """A trained model that maps images. Get one from `Project.train` or `Model.load`.

    Examples
    --------
    >>> model = Model.load("june.model")
    >>> model.classes
    ['water', 'land', 'egeria']
    """

    @property
    def feature_names(self) -> list[str]:
        """The names of a tile's features."""
        return list(self.spec.recipe.columns)

    @property
    def label_counts(self) -> dict[str, int]:
        """The number of labels that the model was given, for each class in use."""
        return dict(self.training.labels)

    @property
    def standings(self) -> dict[str, Standing]:
        """How well each survey's map is supported by its own labels. Empty for a model of format 1."""
        return {survey.name: survey.standing for survey in self.surveys if survey.standing}

    @property
    def committees(self) -> dict[str, list[int]]:
        """For each class, the numbers of the trees on its committee, in the best-labelled survey."""
        return {name: list(seats) for name, seats in self.training.committees.items()}

    @property
    def n_trees(self) -> int:
        """The number of distinct trees in all of `committees` together."""
        return self.surveys[0].scorer.n_trees

    def classify(self, image: Any, *, transform: Any = None, adapt: bool = True, **options: Any) -> ClassMap:
        """Check one image, and return a `ClassMap` from which its map can be written or read.

        Parameters
        ----------
        image : path, list of paths, ndarray or open rasterio dataset
            For an image that consists of several files, give their list, their folder, or one band's file. An array is
            shaped (bands, rows, columns) or (rows, columns, bands). It is read like a file with unnamed bands: red,
            green, blue, near infrared. In a masked array, a pixel is unsurveyed if all its bands are masked.
        transform : affine.Affine, optional
            The geotransform of an array. Give `crs` with it to get hectares.
        adapt : bool, default=True
            If True, an image from the model's project is mapped as that project maps it. Any other image is first
            matched to the light of the labelled imagery, using only the image itself. If False, the light is not
            matched, and the image is mapped with the best-labelled survey's trees.
        **options
            The reading overrides `bands`, `collar`, `nodata`, `scale`, `offset`, `white_level`, `crs` and
            `pixel_size`, in place of those stored with the model. `clouds` is the image's cloud mask, as for
            `Project.create`.

        Returns
        -------
        ClassMap
            The map is computed only when it is written or read.

        Raises
        ------
        InputError
            If the image cannot be read, or does not have the bands that the model needs.
        ArgumentError
            If `image` holds more than one image, or an array or an option cannot be used.

        Examples
        --------
        >>> import rasterio
        >>> model = Model.load("june.model")
        >>> codes = model.classify("sample_images/june/june-west.tif").to_pixels()
        >>> with rasterio.open("sample_images/june/june-west.tif") as dataset:
        ...     from_dataset = model.classify(dataset).to_pixels()
        ...     from_array = model.classify(dataset.read()).to_pixels()
        >>> bool((codes == from_dataset).all() and (codes == from_array).all())
        True
        """
        from egeria_al.imagery.arrays import TemporaryImage
        from egeria_al.imagery.cloud_files import for_copy
        from egeria_al.imagery.discover import find_images
        from egeria_al.model.class_map import ClassMap
        from egeria_al.model.request import ImageRequest

        source = self._as_file(image, transform)
        if not isinstance(source, TemporaryImage):
            found = find_images(source, self.spec.recipe.bands, clouds=options.get("clouds"))
            if len(found) != 1:
                raise ArgumentError(
                    f"{next(iter(as_paths(source)), 'The list')}: holds {len(found)} images. Use `classify_all`."
                )
            ((path, files),) = found.items()
            return ClassMap(ImageRequest.of(self, path, adapt, options, files), given=options)
        request = ImageRequest.of(self, source.original or source.path, adapt, options)
        has_own_overrides = any(known.options.overrides != request.options.overrides for known in self.known_images)
        if has_own_overrides and not (source.original or options):
            warn(
                f"{source.name}: is read with the model's usual overrides. Some images of its project have their "
                "own, and are known only as files. If this is one of them, give its path."
            )
        reading = for_copy(request.options, request.image, source.path)
        return ClassMap(replace(request, image=source.path, options=reading), source, options)

    def classify_all(
        self,
        images: PathLike | Iterable[PathLike],
        folder: PathLike,
        *,
        confidence: bool = False,
        overlay: bool = False,
        patches: str | None = None,
        patch_classes: Sequence[str] = (),
        min_patch: float = 0,
        summary: bool = False,
        adapt: bool = True,
        zones: PathLike | Zones | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        overwrite: bool = False,
        progress: ProgressCallback = no_progress,
        on_image: Callable[[ImageResult], None] | None = None,
        **options: Any,
    ) -> BatchResult:
        """Write a map of each image into a folder, as `egeria classify` does.

        If the call is interrupted, the same call resumes the work.

        Parameters
        ----------
        images : path or list of paths
            Image files, or folders of them. If one image fails, the others are still mapped.
        folder : path
            Where NAME.tif is written for each image.
        confidence, overlay : bool, default=False
            Also write NAME-confidence.tif, and NAME-overlay.png.
        patches : {"gpkg", "geojson"}, optional
            Also write the patches as polygons, in this format.
        patch_classes : list of str, optional
            The classes to make patches of; by default all.
        min_patch : float, default=0
            The smallest patch kept, in square metres, or in pixels without georeferencing.
        summary : bool, default=False
            Also write summary.csv.
        adapt : bool, default=True
            As for `classify`.
        zones : path or Zones, optional
            Map only the ground inside these polygons, and give hectares for each of them.
        jobs : int, optional
            The cores to use; by default all.
        scheduler : str, optional
            The address of a dask cluster to run on. The files must be on shared storage.
        overwrite : bool, default=False
            Replace files that were made from another image, model or options, or were changed since.
        progress : callable, optional
            Called as `progress(done, total)`, in pixels.
        on_image : callable, optional
            Called with each `ImageResult` as soon as it is known.
        **options
            The reading overrides, as for `classify`.

        Returns
        -------
        BatchResult
            Each image's summary or error, and the totals.

        Raises
        ------
        OutputExistsError
            Before any work, if a file is in the way of an output.
        ArgumentError
            Before any work, if an argument cannot be used.
        NoGroundError
            Before any work, if the sites miss all the images.
        ClusterError
            If the dask cluster cannot be used.

        Examples
        --------
        >>> result = Model.load("june.model").classify_all("sample_images/june", "maps", patches="gpkg")
        >>> [image.map.name for image in result.images]
        ['june-east.tif', 'june-west.tif']
        """
        from egeria_al.model.batch import ProjectSettings, classify_all

        return classify_all(
            self,
            ProjectSettings(),
            images,
            folder,
            confidence=confidence,
            overlay=overlay,
            patches=patches,
            patch_classes=patch_classes,
            min_patch=min_patch,
            summary=summary,
            adapt=adapt,
            zones=zones,
            jobs=jobs,
            scheduler=scheduler,
            overwrite=overwrite,
            progress=progress,
            on_image=on_image,
            **options,
        )

    def __repr__(self) -> str:
        return f"<Model {self.id}: {', '.join(self.classes)}; {self.n_trees} trees>"

    def _as_file(self, image: Any, transform: Any) -> Path | list[Path] | TemporaryImage:
        """Convert the `image` argument to one path, several paths, or a `TemporaryImage` for an array or a dataset."""
        from egeria_al.imagery.arrays import from_array, from_dataset

        if isinstance(image, np.ndarray):
            return from_array(image, transform, len(self.spec.recipe.bands))
        if transform is not None:
            raise ArgumentError("`transform=` is for an array. A file or a dataset has its own.")
        if isinstance(image, str | os.PathLike):
            return Path(image)
        if isinstance(image, list | tuple) and all(isinstance(path, str | os.PathLike) for path in image):
            return as_paths(image)
        if hasattr(image, "read_masks"):
            return from_dataset(image)
        raise TypeError(f"Expected a path, a NumPy array or an open rasterio dataset, got {type(image).__name__}.")
