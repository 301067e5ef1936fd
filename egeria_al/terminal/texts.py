"""The texts of the screen. Names that users gave are added only as plain text, never as markup."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from egeria_al.core.names import counted
from egeria_al.mapping.legend import Colour, hex_colour

if TYPE_CHECKING:
    from egeria_al.learning.learner import Suggestions
    from egeria_al.learning.status import Status

CLASS_KEYS = "1234567890ABCDEFGHIJKLMNOPQRSTUVWXYZ"
SIDE_WIDTH = 26  # the fewest characters across the side panel
LISTED_CLASSES = 6  # the side panel of the smallest screen has room for this many beside the verdicts
SHIFTED_DIGITS = "!@#$%^&*()"
GONE_KEY, APPEARED_KEY = "x", "a"
KEY_STYLE, ASKED_STYLE = "bold #ffd75f", "bold #ffff00"
FOOTERS = {
    "label": "space can't tell|, mixed|u undo|c contrast|d date|m map|? help|q quit",
    "review": "space leave as is|, mixed|u undo|c contrast|d date|m map|? help|q quit",
    "audit": "space can't tell|u undo|+- zoom|c contrast|? help|q quit",
    "both dates": "x gone|a appeared|, other change|space can't tell|u undo|? help|q quit",
    "date by date": "space can't tell on this date|Esc cancel|+- zoom|c contrast|? help",
    "beds": "y yes|n on neither date|b on both dates|space can't tell|u undo|q quit",
    "no question": "u go back|q quit",
    "map": "arrows move|+- zoom|b brush|w patch|j go to|e edit|m back|? help|q quit",
    "edit": "space not surveyed|b brush|w patch|u undo|e labels|m back|? help|q quit",
}
HELP = """\
1 2 3 ...|the class that covers most of it
shift 1, F1|before that: it has some of class 1
, 1|the same, on any keyboard
space|can't tell; fewer such tiles follow
u|undo, as many steps as you like
n|name a class, new or old
+ -|zoom in and out
c f|contrast; near-infrared colours
d|the same ground on another date
o|open this view as a PNG
g l|the model's guess; similar tiles
r|review disagreements and doubts
m|the map; there, label any tile:
arrows j|move (shift: faster); go to a place
drag b w|many tiles: a box, a brush, a patch
e|make hand edits in place of labels
t [ ]|colours on and off; other images
q|quit; every answer is stored already"""
AUDIT_HELP = """\
1 2 3 ...|give the class at the crosshair
space|can't tell; widens the intervals"""
CHANGE_HELP = """\
1 2 3 ...|this class at each yellow crosshair
space|can't tell at any yellow crosshair
x|gone, as the side panel states it
a|appeared, as the side panel states it
, 2 1|any other change: left, then right
, space 1|can't tell on one date only
Esc|cancel what the comma began"""
BED_HELP = """\
y|the maps are right about this bed
n|it is there on neither date
b|it is there on both dates
space|can't tell; it stays unconfirmed
u|undo, as many steps as you like
+ -|zoom in and out
c f|contrast; near-infrared colours
o|open this view as a PNG
q|quit; every answer is stored already"""
ALSO_IN_AUDITS = ("u", "n", "+ -", "c f", "d", "o", "q")


@dataclass(frozen=True)
class ClassLine:
    """One class in the side panel: its colour, name, number of answers and share of the map."""

    colour: Colour
    name: str
    count: int | None
    share: float | None


def class_list(lines: list[ClassLine], width: int) -> Text:
    """Return the legend of the side panel, `width` characters wide, with the key of each class."""
    text = Text(no_wrap=True)
    for key, line in zip(CLASS_KEYS.ljust(len(lines), "n"), lines, strict=False):
        count = "" if line.count is None else f" {line.count:>3}"
        share = (
            "" if line.share is None else f" {line.share:>4.0%}" if line.share >= 0.01 or line.share == 0 else "  <1%"
        )
        name = Text(line.name)
        name.truncate(max(width - 5 - len(count + share), 3), overflow="ellipsis", pad=True)
        text.append(f"{key} ", "bold").append("██ ", hex_colour(line.colour)).append(name).append(count).append(
            f"{share}\n", "dim"
        )
    text.rstrip()
    return text


def footer(mode: str) -> Text:
    """Return the bottom line, which lists the main keys of a mode."""
    text = Text(no_wrap=True)
    for entry in FOOTERS[mode].split("|"):
        key, _, meaning = entry.partition(" ")
        text.append(key, KEY_STYLE).append(f" {meaning}  ")
    return text


def help_pages(is_audit: bool, has_dates: bool, classes: Sequence[str]) -> list[Text]:
    """Return the help for labelling, an audit, or an audit of change if it `has_dates`.

    With more classes than a small side panel lists, a second page has their keys.
    """
    lines = HELP.splitlines()
    if is_audit:
        shared = [line for line in lines if line.split("|")[0] in ALSO_IN_AUDITS and not (has_dates and line[0] == "d")]
        lines = (CHANGE_HELP if has_dates else AUDIT_HELP).splitlines() + shared
    text = key_list(lines)
    pages = [text]
    if len(classes) > LISTED_CLASSES:
        text.append("\nAny key shows the classes' keys.", "dim")
        pages.append(_class_keys(classes))
    pages[-1].append("\nAny key closes this help.", "dim")
    return pages


def key_list(lines: Sequence[str]) -> Text:
    """Return a page of help from lines that each have a key, a vertical bar and its meaning."""
    text = Text("Keys\n\n", no_wrap=True)
    for key, meaning in (line.split("|") for line in lines):
        text.append(f"{key:<14}", KEY_STYLE).append(f"{meaning}\n")
    return text


def _class_keys(classes: Sequence[str]) -> Text:
    """Return a page that lists each class's key, in two columns."""
    text = Text("Classes\n\n", no_wrap=True)
    for index, (key, name) in enumerate(zip(CLASS_KEYS, classes, strict=False)):
        cell = Text(name)
        cell.truncate(SIDE_WIDTH - 4, overflow="ellipsis", pad=True)
        text.append(f"{key} ", KEY_STYLE).append(cell).append("\n" if index % 2 else " ")
    return text


def heading(mode: str, survey: str, where: str) -> Text:
    """Return the side panel's heading: the mode and the survey, with `where` below them."""
    return (
        Text(no_wrap=True, overflow="ellipsis")
        .append(f"{mode.capitalize()} ", "bold")
        .append(survey)
        .append(f"\n{where}", "dim")
    )


def progress(batch: "Suggestions | None", status: "Status | None") -> Text:
    """Return the side panel's text while labelling: whether to stop, and how many labels the model has."""
    text = Text(f"{status.verdict}\n" if status else "", "#87d787" if status and status.is_settled else "")
    if batch is None:
        return text.append("The model is starting.", "dim")
    if not batch.labels:
        return text.append("Looking for new classes.", "dim")
    return text.append(f"Learned from {counted(batch.labels, 'label')}.", "dim")


def audit_progress(left: int) -> Text:
    """Return the side panel's text in an audit with `left` points still to answer."""
    return Text(f"Points left: {left}\n").append("Give the class at the crosshair. The map stays hidden.", "dim")


def pair_progress(left: int, surveys: Sequence[str], is_asked: Sequence[bool], loss: Sequence[str]) -> Text:
    """Return the side panel's text in an audit of change. It names both surveys, and highlights those that are asked.

    `loss` has the names of the two classes that the key for "gone" stores. They are never cut short.
    """
    text = Text(f"Places left: {left}\n")
    for side, survey, asked in zip(("Left", "Right"), surveys, is_asked, strict=True):
        line = Text(f"{side}: {survey}", ASKED_STYLE if asked else "dim")
        line.truncate(SIDE_WIDTH, overflow="ellipsis")
        text.append(line).append("\n")
    if all(is_asked):
        text.append("1 2 ...", KEY_STYLE).append(" same on both")
    else:
        text.append(f"Answer the {'LEFT' if is_asked[0] else 'RIGHT'} only", f"{ASKED_STYLE} reverse")
    for key, names in ((GONE_KEY, loss), (APPEARED_KEY, loss[::-1])):
        text.append(f"\n{key} ", KEY_STYLE).append(", then ".join(names), "" if all(is_asked) else "dim")
    return text


def outcome(is_working: bool, error: str, verdicts: str) -> tuple[Text, str]:
    """Return what takes the picture's place when an audit has no question: a headline, and the text under it."""
    if is_working:
        return Text("Computing the verdicts, and where more answers would help ...\n", "bold"), ""
    if error:
        return Text("The check failed. Every answer is stored.\n", "bold #ff8787"), error
    return Text("The audit is finished.\n", "bold"), verdicts


def wrapped(text: Text, width: int) -> list[Text]:
    """Break a text into the lines that it takes at this width."""
    return list(text.wrap(Console(), max(width, 1)))


def fitted(plain: str, width: int, rows: int) -> list[Text]:
    """Break a caller's text into at most `rows` lines. If some do not fit, the last line counts them."""
    printable = "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in plain.strip())
    lines = wrapped(Text(printable), width) if printable else []
    kept = max(rows - 1, 0)
    return lines if len(lines) <= rows else [*lines[:kept], Text(f"... {len(lines) - kept} more lines", "dim")]


def guide(name: str, key_index: int, is_on_map: bool) -> Text:
    """Return the hint that asks a new user for a first example of a class. `key_index` is its index in `CLASS_KEYS`."""
    key = CLASS_KEYS[key_index] if key_index < len(CLASS_KEYS) else "n"
    how = f"Click on it or use the arrows, then press {key}." if is_on_map else "Press m to find it on the map."
    return Text("Begin with one clear example of each class. Next: ").append(name, KEY_STYLE).append(f". {how}")
