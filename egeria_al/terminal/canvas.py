"""A widget that shows lines prepared by `Graphics`."""

from rich.segment import ControlType, Segment
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget


class Canvas(Widget):
    """Each line goes out as one piece of ready text; a style for every cell would take longer than a key press may."""

    ALLOW_SELECT = False

    class Resized(Message):
        pass

    class Painted(Message):
        """Heard only after the lines have been handed to the terminal, which Textual does as it renders them."""

        def __init__(self, lines: list[str]) -> None:
            super().__init__()
            self.lines = lines

    lines: list[str] | None = None
    _made_for = (0, 0)

    def show(self, lines: list[str] | None, size: tuple[int, int] = (0, 0)) -> None:
        self.lines, self._made_for = lines, size
        self.refresh()

    def on_resize(self) -> None:
        self.post_message(self.Resized())

    def render_lines(self, crop: Region) -> list[Strip]:
        if self.lines is None or self._made_for != self.size or crop.width != self.size.width:
            return [Strip.blank(crop.width, self.rich_style)] * crop.height
        if crop.height == self.size.height:
            self.app.post_message(self.Painted(self.lines))
        invisible = [(ControlType.CURSOR_FORWARD, 0)]
        return [Strip([Segment(line, None, invisible)], crop.width) for line in self.lines[crop.y : crop.bottom]]
