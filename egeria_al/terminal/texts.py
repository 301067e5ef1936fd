"""The texts of the screen. Names that users gave are added only as plain text, never as markup."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.text import Text

from egeria_al.mapping.legend import Colour, hex_colour

if TYPE_CHECKING:
    from egeria_al.learning.learner import Suggestions
    from egeria_al.learning.status import Status

CLASS_KEYS = "1234567890ABCDEFGHIJKLMNOPQRSTUVWXYZ"
SIDE_WIDTH = 26  # the fewest characters across the side panel
SHIFTED_DIGITS = "!@#$%^&*()"
FOOTERS = {
    "label": "space can't tell|, mixed|u undo|c contrast|d date|m map|? help|q quit",
    "review": "space leave as is|, mixed|u undo|c contrast|d date|m map|? help|q quit",
    "audit": "space can't tell|u undo|+- zoom|c contrast|? help|q quit",
    "map": "arrows move|+- zoom|b brush|w patch|j go to|e edit|m back|? help|q quit",
    "edit": "space not surveyed|b brush|w patch|u undo|e labels|m back|? help|q quit",
}
HELP = """\
1 2 3 ...|the class that covers most of it
shift 1, F1|before that: it has some of class 1
, 1|the same, on any keyboard
space|can't tell; fewer like it follow
u|undo, as many steps as you like
n|name a class, new or old
+ -|zoom in and out
c f|contrast; near-infrared colours
d|the same ground on another date
o|open this view as a PNG
g l|the model's guess; more like this
r|review disagreements and doubts
m|the map; there, label any tile:
arrows j|move (shift: faster); go to a place
drag b w|many tiles: a box, a brush, a patch
e|make hand edits in place of labels
t [ ]|colours on and off; other images
q|quit; every answer is stored already"""
NOT_IN_AUDITS = ("shift 1, F1", ", 1", "g l", "r", "m", "arrows j", "drag b w", "e", "t [ ]")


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
        text.append(key, "bold #ffd75f").append(f" {meaning}  ")
    return text


def help_text(is_audit: bool) -> Text:
    """Return the help page. In an audit, it leaves out the keys that do not work there."""
    text = Text("Keys\n\n", no_wrap=True)
    for key, meaning in (line.split("|") for line in HELP.splitlines()):
        if is_audit and key in ("1 2 3 ...", "space"):
            meaning = "give the class at the crosshair" if key[0] == "1" else "can't tell; widens the intervals"
        if not (is_audit and key in NOT_IN_AUDITS):
            text.append(f"{key:<14}", "bold #ffd75f").append(f"{meaning}\n")
    return text.append("\nAny key closes this help.", "dim")


def heading(mode: str, survey: str, where: str) -> Text:
    """Return the side panel's heading: the mode and the survey, with `where` below them."""
    return (
        Text(no_wrap=True, overflow="ellipsis")
        .append(f"{mode.capitalize()} ", "bold")
        .append(survey)
        .append(f"\n{where}", "dim")
    )


def progress(batch: "Suggestions | None", status: "Status | None") -> Text:
    """Return the side panel's text while labelling: whether to stop, and the state of the model."""
    text = Text(status.verdict if status else "", "#87d787" if status and status.is_settled else "")
    if batch is None:
        return text.append("The learner is starting.", "dim")
    if not batch.trees:
        return text.append("\nExploring unlike tiles.", "dim")
    sizes = sorted(batch.committees.values())
    committees = " ".join(map(str, batch.committees.values())) if len(sizes) <= 4 else f"of {sizes[0]} to {sizes[-1]}"
    return text.append(
        f"\nCommittees {committees}\n{batch.trees} trees, "
        f"retrain {batch.seconds:.2f} s\nKnows answers up to {batch.action}",
        "dim",
    )


def audit_progress(left: int) -> Text:
    """Return the side panel's text in an audit with `left` points still to answer."""
    return Text(f"Points left: {left}\n").append("Give the class at the crosshair. The map stays hidden.", "dim")


def pair_progress(left: int, dates: list[str], asked: str) -> Text:
    """Return the side panel's text in an audit of change. It names both surveys, and highlights the one `asked`."""
    text = Text(f"Answers left: {left}\n")
    for side, survey in zip(("Left", "Right"), dates, strict=True):
        line = Text(f"{side}: {survey}", "bold #ffff00" if survey == asked else "dim")
        line.truncate(SIDE_WIDTH, overflow="ellipsis")
        text.append(line).append("\n")
    return text.append("Give the class at the yellow crosshair. The maps stay hidden.", "dim")


def guide(name: str, key_index: int, is_on_map: bool) -> Text:
    """Return the hint that asks a new user for a first example of a class. `key_index` is its index in `CLASS_KEYS`."""
    key = CLASS_KEYS[key_index] if key_index < len(CLASS_KEYS) else "n"
    how = f"Click on it or use the arrows, then press {key}." if is_on_map else "Press m to find it on the map."
    return Text("Begin with one clear example of each class. Next: ").append(name, "bold #ffd75f").append(f". {how}")
