"""Write QGIS style files for class maps, cover maps and patches.

QGIS applies NAME.qml automatically to a layer whose file is NAME with any suffix.
"""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from egeria_al.core import receipts
from egeria_al.core.files import atomic_write
from egeria_al.mapping.legend import Colour, Legend, hex_colour

QGIS_VERSION = "3.22.0"
POLYGONS = "2"  # QGIS's number for a polygon layer
FILL_OPACITY = 110  # of 255, so that the imagery shows through


def style_of(path: Path) -> Path:
    """Return the path at which QGIS looks for a layer's style."""
    return path.with_suffix(".qml")


def write_patch_style(path: Path, legend: Legend, codes: tuple[int, ...]) -> None:
    """Write a style that fills the patches of these classes with their colours, partly transparent."""
    root = Element("qgis", version=QGIS_VERSION, styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr="class")
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for code in codes:
        name, colour = legend.names[code], ",".join(map(str, legend.colour(code)))
        SubElement(categories, "category", value=name, label=name, symbol=str(code), render="true")
        symbol = SubElement(symbols, "symbol", type="fill", name=str(code), alpha="1")
        options = SubElement(SubElement(symbol, "layer", {"class": "SimpleFill", "enabled": "1"}), "Option", type="Map")
        for option, value in {"color": f"{colour},{FILL_OPACITY}", "outline_color": f"{colour},255"}.items():
            SubElement(options, "Option", type="QString", name=option, value=value)
    # Limit the style to polygons. Otherwise QGIS would also apply it to the tracks and waypoints of the GPX file, and
    # they would be invisible.
    SubElement(root, "layerGeometryType").text = POLYGONS
    _write(path, root)


def write_map_style(path: Path, legend: Legend) -> None:
    """Write a style that lists only the map's classes. Without it, QGIS lists all 256 entries of the colour table."""
    root = Element("qgis", version=QGIS_VERSION)
    renderer = SubElement(SubElement(root, "pipe"), "rasterrenderer", type="paletted", band="1")
    palette = SubElement(renderer, "colorPalette")
    for code, name in legend.names.items():
        SubElement(
            palette, "paletteEntry", value=str(code), color=hex_colour(legend.colour(code)), alpha="255", label=name
        )
    _write(path, root)


def write_cover_style(path: Path, name: str, colour: Colour) -> None:
    """Write a style that shades percent cover from white at 0% to the class's colour at 100%."""
    root = Element("qgis", version=QGIS_VERSION)
    limits = {"classificationMin": "0", "classificationMax": "100"}
    renderer = SubElement(SubElement(root, "pipe"), "rasterrenderer", limits, type="singlebandpseudocolor", band="1")
    ramp = SubElement(SubElement(renderer, "rastershader"), "colorrampshader", colorRampType="INTERPOLATED")
    for percent, shade in ((0, "#ffffff"), (100, hex_colour(colour))):
        SubElement(ramp, "item", value=str(percent), color=shade, alpha="255", label=f"{percent}% {name}")
    _write(path, root)


def _write(path: Path, root: Element) -> None:
    """Write a style, unless the file that is there holds the user's own work, as after saving a style in QGIS."""
    if path.exists() and not receipts.is_unchanged(path):
        return
    with receipts.writing_receipts({path: "style"}), atomic_write(path, durable=False) as draft:
        draft.write_bytes(ElementTree.tostring(root, "utf-8"))
