"""Naming an image's bands, from the tags and names of its files or from the user's `bands=` option."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from egeria_al.core.errors import ArgumentError, InputError
from egeria_al.core.names import counted
from egeria_al.core.tiles import Array
from egeria_al.imagery.band_values import BLUE_FIRST
from egeria_al.imagery.bands import (
    ALPHA,
    AUXILIARY,
    IGNORED,
    TRUE_COLOUR,
    Name,
    make_names_unique,
    name_at_wavelength,
    normalise_words,
    parse_name,
    satellite_names,
    wavelength,
    wavelength_series,
)
from egeria_al.imagery.cloud_codes import mask_bands
from egeria_al.imagery.file_names import band_in_name, bands_in_name
from egeria_al.imagery.options import AUTO, ReadOptions

GUESSED_ORDER = "band order taken as"
UNKNOWN_ORDER = "does not say which band is which"
USUAL_ORDER = (*TRUE_COLOUR, "nir")
# Example band orders for the user to check, by number of bands: what Metashape writes for common cameras.
EXAMPLES = {5: "blue,green,red,rededge,nir", 6: "blue,green,red,rededge,nir,thermal"}
UNNAMED = re.compile(r"band\d+")
XMP_BAND = re.compile(r'BandName(?:="|>)([^"<]+)')
WAVELENGTH_TAGS = ("wavelength", "center_wavelength", "central_wavelength", "centralwavelength")
# These give a wavelength in NetCDF files, and in files that were converted from them.
NETCDF_WAVELENGTH_TAGS = ("wave_nm", "radiation_wavelength", "netcdf_dim_wavelength")
AIRBUS = re.compile(r"IMG_(PHR|SPOT|PNEO)", re.IGNORECASE)  # its files of four bands are in the usual order
# A band is alpha if this fraction of its non-zero values equal its maximum. The first limit is for a band that is
# tagged as alpha, and the second for any other.
FLAT_IF_TAGGED, FLAT_IF_NOT = 0.7, 0.95


class BandFile(NamedTuple):
    """One open file of an image, with a sample of the values of its last band."""

    path: Path
    dataset: Any
    last_band: Array

    @property
    def tags(self) -> list[str]:
        """The colour interpretation of each band, such as "red" or "alpha"."""
        return [interpretation.name for interpretation in self.dataset.colorinterp]

    @property
    def ends_in_alpha(self) -> bool:
        """Whether the last band is an alpha band, judged by its values and its tag."""
        return is_alpha(self.last_band, self.tags[-1] == ALPHA)


class BandNames(NamedTuple):
    """The names that were chosen for an image's bands, with remarks for the user on how they were chosen."""

    names: list[str]  # for each band of each file in turn
    own: str  # the names that the files themselves give, without alpha, joined by commas
    remarks: list[str]
    satellite: str = ""  # the one whose band numbers gave the names


def name_bands(files: Sequence[BandFile], options: ReadOptions) -> BandNames:
    """Name every band of an image's files.

    Names in `options` come first, unless they were given for another kind of file. Otherwise the files' own names are
    used, and missing ones are guessed.
    """
    own, remarks, satellite = _names_from_files(files, options.strict)
    said = [name for name in own if name != ALPHA]
    is_other_kind = _is_other_kind(said, options.bands_for)
    if options.band_names and len(files) == 1 and not is_other_kind:
        return BandNames(_fit_names_to_files(files, own, list(options.band_names)), ",".join(said), [])
    if options.bands not in (None, AUTO) and not is_other_kind:
        names = _given_names(files, own, str(options.bands))
        if len(files) > 1 and sorted(names) == sorted(own):
            return BandNames(own, ",".join(said), remarks, satellite)  # the files' own names decide their order
        return BandNames(
            names, ",".join(said), [f"bands read as {','.join(names)}, as was set with `bands=`"], satellite
        )
    if options.clouds or options.cloud_files:  # an image that was stored without these keeps the bands that it had
        for number in mask_bands([text for file in files for text in file.dataset.descriptions]):
            own[number - 1] = IGNORED
    # Four bands of more than 8 bits come in many orders, and only their tags can make one likely.
    is_open = options.strict and said == [""] * len(USUAL_ORDER) and files[0].dataset.dtypes[0] != "uint8"
    names, guesses = _fill_missing_names(own, len(files) == 1, is_open)
    return BandNames(names, ",".join(said), remarks + guesses, satellite)


def _is_other_kind(said: list[str], meant_for: str | None) -> bool:
    """Tell whether a file names its bands differently from the file for which a project's band names were given.

    `said` holds this file's own names, and `meant_for` the other file's, joined by commas.
    """
    named = [name for name in said if name]
    if meant_for in (None, ",".join(said)) or not named:
        return False
    # Most programs tag the first three bands as red, green and blue, so that alone is no evidence.
    return named != list(TRUE_COLOUR) or len(said) != len(str(meant_for).split(","))


def is_unnamed(bands: Sequence[str]) -> bool:
    """Tell whether any band has only a placeholder name, such as band5."""
    return any(UNNAMED.fullmatch(band) for band in bands)


def example_order(count: int) -> str:
    """Return a common order of this many bands, for the user to check."""
    return EXAMPLES.get(count, "green,red,rededge,nir")


def is_alpha(values: Array, tagged: bool) -> bool:
    """Tell whether a band's values look like alpha, because most of the non-zero ones equal their maximum.

    The test is stricter for a band that is not `tagged` as alpha, whose maximum must also be 1, 255 or 65535.
    """
    nonzero = values[values > 0]
    if nonzero.size == 0:
        return tagged
    is_flat = np.mean(nonzero == nonzero.max()) >= (FLAT_IF_TAGGED if tagged else FLAT_IF_NOT)
    return bool(is_flat and (tagged or nonzero.max() in (1, 255, 65535)))


def camera_band(dataset: Any) -> str:
    """Return the name that a multispectral camera gave a file's band, or an empty string."""
    found = XMP_BAND.search("".join(dataset.tags(ns="xml:XMP").values()))
    return found[1] if found else ""


def _names_from_files(files: Sequence[BandFile], is_strict: bool) -> tuple[list[str], list[str], str]:
    """Return the names that the files themselves give their bands, remarks for the user, and any satellite's name.

    The name is empty for a band of which its file says nothing. For `is_strict`, see `ReadOptions.strict`.
    """
    names: list[Name] = []
    texts: list[str] = []
    titles: list[str] = []  # each band's description, or else the name of its own file
    remarks = []
    for file in files:
        described = [text or "" for text in file.dataset.descriptions]
        found = _names_in_file(file, described, is_strict)
        if file.tags[-1] == ALPHA and found[-1].word != ALPHA:
            remarks.append(f"band {len(found)} is tagged as alpha but holds imagery (`bands=` overrides)")
        own_titles = described.copy()
        if len(files) > 1 and [name.word for name in found[1:]] in ([], [ALPHA]):
            own_titles[0] = described[0] or file.path.stem
            described[0] = _single_band_text(file, described[0])
            found[0] = parse_name(described[0]) if described[0] or not is_strict else found[0]
        elif is_strict and bands_in_name(file.path):  # the red and green of a false colour copy add nothing
            found = [Name(IGNORED) if name in names and name.word != ALPHA else name for name in found]
        names += found
        texts += described
        titles += own_titles
    if satellite := satellite_names(texts, files[0].path, len(files) > 1):
        # A satellite's band number wins over a colour tag, which may be only the writing program's default.
        names = [new if new.word else old for new, old in zip(satellite[0], names, strict=True)]
        remarks.append(f"band numbers taken as those of {satellite[1]} (`bands=` overrides)")
    if is_strict:
        for rank, series in enumerate(wavelength_series(titles)):
            for place, nanometres in series.items():
                is_named = names[place].word and parse_name(texts[place]).word
                names[place] = Name(IGNORED) if rank else names[place] if is_named else name_at_wavelength(nanometres)
        names = [
            Name(IGNORED) if AUXILIARY.search(normalise_words(t)) else n for t, n in zip(texts, names, strict=True)
        ]
    return make_names_unique(names), remarks, satellite[1] if satellite else ""


def _names_in_file(file: BandFile, described: list[str], is_strict: bool) -> list[Name]:
    """Name the bands of one file from their descriptions, wavelengths, its name and its tags. Detect an alpha band."""
    names = [_name_from_metadata(file.dataset, number, text, is_strict) for number, text in enumerate(described, 1)]
    is_said_to_be_alpha = names[-1].word == ALPHA
    if any(name.word not in ("", ALPHA) for name in names):
        names = [name if name.word else _custom_name(text) for name, text in zip(names, described, strict=True)]
    elif is_strict and (listed := _listed_bands(file)):
        return listed  # colour tags say only how to show the bands
    else:
        names = [name if name.word else parse_name(tag) for name, tag in zip(names, file.tags, strict=True)]
    if len(names) == len(USUAL_ORDER) and not any(map(normalise_words, described)) and _is_blue_first(file):
        return [Name(word) for word in ("blue", "green", "red", "nir")]
    names = [Name() if name.word == "grey" else name for name in names]
    if len(names) not in (1, 3) and names[-1].word in ("", ALPHA) and not is_said_to_be_alpha:
        names[-1] = Name(ALPHA if file.ends_in_alpha else "")
    return names


def _listed_bands(file: BandFile) -> list[Name]:
    """Return a name for each band of a file from the list in its name, or nothing if that list does not fit it."""
    count, listed = file.dataset.count, bands_in_name(file.path)
    if not listed and AIRBUS.match(file.path.stem) and not file.ends_in_alpha:
        listed = USUAL_ORDER
    if listed and listed != TRUE_COLOUR and count == len(listed) + 1 and file.ends_in_alpha:
        listed = (*listed, ALPHA)
    return [Name(word) for word in listed] if len(listed) == count else []


def _is_blue_first(file: BandFile) -> bool:
    """Tell whether a file looks like a Planet or Maxar product, whose four bands are blue, green, red and nir."""
    is_delivered = BLUE_FIRST.search(file.path.stem) or file.path.parent.name.endswith(("_MUL", "_PSH"))
    return bool(is_delivered) and "red" not in file.tags and not file.ends_in_alpha


def _name_from_metadata(dataset: Any, number: int, text: str, is_strict: bool) -> Name:
    """Name a band from its description `text`, or else from the wavelength in its tags. `number` counts from 1."""
    name = parse_name(text)
    tags = {key.casefold(): value for key, value in dataset.tags(number).items()}
    stated = [dataset.tags(number, "IMAGERY").get("CENTRAL_WAVELENGTH_UM"), *map(tags.get, WAVELENGTH_TAGS)]
    stated += map(tags.get, NETCDF_WAVELENGTH_TAGS if is_strict else ())
    nanometres = name.nanometres or next(filter(None, map(wavelength, filter(None, stated))), None)
    return Name(name.word, nanometres) if name.word else name_at_wavelength(nanometres)


def _custom_name(text: str) -> Name:
    """Use a description that is no known band name as the name, unless it ends in a number.

    So "turbidity" is a name, while "Band 5" and "layer_5" give an empty one.
    """
    words = normalise_words(text)
    return Name() if words[-1:].isdigit() else Name(words.replace(" ", ""))


def _single_band_text(file: BandFile, described: str) -> str:
    """Return the text that names the band of a single-band file.

    It is the band's description, or else the camera's XMP tag, or else a part of the file's name.
    """
    texts = [described, camera_band(file.dataset)]
    return next((text for text in texts if parse_name(text).word), band_in_name(file.path))


def _fill_missing_names(own: list[str], is_one_file: bool, is_open: bool) -> tuple[list[str], list[str]]:
    """Fill in the missing band names. Return all the names, and remarks for the user.

    An image's only band, or its only band of light if that has no name, is called grey. Three or four bands are guessed
    to be red, green, blue and nir if they are in one file, or if the image also has a height or thermal band, unless
    their order `is_open`. Any others are called band1, band2 and so on.
    """
    names = own.copy()
    used = [place for place, name in enumerate(names) if name not in (ALPHA, IGNORED)]
    picture = [place for place in used if names[place] not in ("height", "thermal")] or used
    if len(used) <= 1 or (len(picture) == 1 and not names[picture[0]]):
        names[(picture or [0])[0]] = "grey"
        return names, []
    if all(names):
        return names, []
    found = [names[place] for place in picture]
    is_usual = (is_one_file or len(picture) < len(used)) and not is_open and 3 <= len(found) <= len(USUAL_ORDER)
    is_usual &= all(name in ("", usual) for name, usual in zip(found, USUAL_ORDER, strict=False))
    for order, place in enumerate(picture):
        names[place] = names[place] or (USUAL_ORDER[order] if is_usual else f"band{order + 1}")
    if is_usual:
        return names, [f"{GUESSED_ORDER} {','.join(names)} (`bands=` overrides)"]
    example = example_order(len(used))
    advice = "" if is_one_file else ". If its files are separate images, begin again with `bands='grey'`"
    return names, [
        f"{UNKNOWN_ORDER}, so its colours may be false. Name them in order with `bands=`, as {example}{advice}"
    ]


def _given_name(text: str) -> Name:
    """Parse one name from `bands=`. A name that is no known band is kept, in lower case and without separators."""
    name = parse_name(text)
    return name if name.word else Name(normalise_words(text).replace(" ", ""))


def _given_names(files: Sequence[BandFile], own: list[str], given: str) -> list[str]:
    """Parse the text of `bands=` into a name for each band of the files.

    Raise `ArgumentError` if a name is empty or repeated, or if no band is left to use.
    """
    parsed = [_given_name(text) for text in given.split(",")]
    used = [name for name in parsed if name.word != IGNORED]
    if len(set(used)) < len(used) or Name() in used or not set(used) - {Name(ALPHA)}:
        raise ArgumentError(
            f"`bands={given!r}` needs a different name for each band, such as blue,green,red,nir,alpha."
        )
    return _fit_names_to_files(files, own, make_names_unique(parsed))


def _fit_names_to_files(files: Sequence[BandFile], own: list[str], names: list[str]) -> list[str]:
    """Fit a list of band names to an image's files, by adding or dropping alpha and height.

    Raise `InputError` if the list still has too few or too many names.
    """
    # One list serves files with and without alpha, and a mosaic with and without its surface model.
    if len(names) != len(own):
        has_alpha = len(files) > 1 or files[0].ends_in_alpha
        kept = [name if (name == ALPHA and has_alpha) or name == "height" else "" for name in own]
        if len(files) == 1 and has_alpha:
            kept[-1] = ALPHA
        rest = [name for name in names if name != ALPHA and (name != "height" or name not in kept)]
        if len(rest) != kept.count(""):
            raise InputError(
                f"{files[0].path}: has {counted(len(own), 'band')}, but `bands=` names {len(names)} "
                f"({','.join(names)}). Name each, or give `bands='auto'`."
            )
        names = [name or rest.pop(0) for name in kept]
    return names
