"""The screen on which gained and lost beds are confirmed or rejected, with one key each."""

from functools import partial

from rich.text import Text
from textual import events

from egeria_al.geo.units import AreaUnit, length_text
from egeria_al.monitoring.bed_review import BedSession
from egeria_al.monitoring.beds import CONFIRMED, GONE, ON_BOTH, ON_NEITHER, Bed
from egeria_al.terminal import texts
from egeria_al.terminal.app import CANNOT_TELL_KEYS, COMMANDS, LabelApp

ANSWERS = {"y": CONFIRMED, "n": ON_NEITHER, "b": ON_BOTH}
SQUARE_METRES_BELOW = 0.1  # hectares; a smaller bed is easier to picture in square metres


class BedApp(LabelApp):
    """The Textual application for a review of beds."""

    session: BedSession

    async def on_key(self, event: events.Key) -> None:
        """Treat a key as an answer on the bed, or as one of the commands for the picture."""
        event.prevent_default()  # or Textual would also call the base class, whose keys are for labels
        if event.time < self._ignore_keys_until:
            return
        key = (event.character if event.is_printable and event.character else event.key).lower()
        if self._help_pages and key != "q":
            self.action_help()
        elif key in ANSWERS or key in CANNOT_TELL_KEYS:
            self._answer_by_key(key, event.time, partial(self._answer_bed, ANSWERS.get(key)))
        elif key in COMMANDS:
            self.guard.other_key()
            await self.run_action(COMMANDS[key])

    def _answer_bed(self, answer: str | None) -> None:
        """Store an answer on the current bed, and show the next."""
        if self.subject and self.session.answer_bed(self.subject, answer):
            self._show()
        else:
            self.guard.stored_nothing()

    def action_help(self) -> None:
        """Show the help in place of the picture, or the picture again."""
        page = texts.key_list(texts.BED_HELP.splitlines()).append("\nAny key closes this help.", "dim")
        self._help_pages = [] if self._help_pages else [page]
        self._write("help", page)
        self._show()

    def _update_side(self) -> None:
        """Update the side panel with what the maps say of the bed, and the line that lists the keys."""
        bed = self.session.beds[self.subject] if self.subject else None
        self._write("outcome", Text("That was the last bed. Press q to see the change, or u to go back.", "bold"))
        self._update_heading()
        self._write("classes", _description(bed, self.session.unit) if bed else Text("\n" * 2))
        self._write("progress", _question(bed, self.session.points_left) if bed else Text())
        self._write("keys", texts.footer("beds" if bed else "no question"))

    @property
    def _mode(self) -> str:
        return "beds"


def _description(bed: Bed, unit: AreaUnit) -> Text:
    """Return three lines on a bed: its name, kind and size, its site, and its distance from known beds."""
    is_small = bed.hectares < SQUARE_METRES_BELOW
    size = f"{10_000 * bed.hectares:.3g} m²" if is_small else f"{bed.hectares / unit.hectares:,.2f} {unit.symbol}"
    distance = f"{length_text(round(bed.distance_metres))} from a known bed" if bed.distance_metres else ""
    text = Text(no_wrap=True, overflow="ellipsis").append(f"{bed.name} {bed.kind}, {size}\n", "bold")
    return text.append(f"{bed.zone or 'In no site'}\n{distance}")


def _question(bed: Bed, left: int) -> Text:
    """Return the side panel's last lines: the dates, and what the maps claim."""
    claim = f"Is {bed.class_name} there on the {'LEFT' if bed.kind == GONE else 'RIGHT'} only?"
    lines = [Text(f"Beds left: {left}"), Text(f"Left: {bed.before}"), Text(f"Right: {bed.after}")]
    for line in lines:
        line.truncate(texts.SIDE_WIDTH, overflow="ellipsis")
    return Text("\n").join([*lines, Text(claim, texts.ASKED_STYLE)])
