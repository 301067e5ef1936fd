"""Handling the keys and the mouse on the live map."""

from dataclasses import replace

from textual import events

from egeria_al.core.errors import EgeriaError
from egeria_al.terminal.display import Display
from egeria_al.terminal.map_view import MOST_TILES, STEPS, MapView

MAP_COMMANDS = {"t": "tint", "[": "image(-1)", "]": "image(1)", "escape": "put_away"}
MAP_COMMANDS |= {"b": "brush", "w": "patch", "j": "jump", "e": "edits"}
MAP_COMMANDS |= {f"{shift}{way}": f"move('{way}', {bool(shift)})" for way in STEPS for shift in ("", "shift+")}


class MapKeys(Display):
    """The screen with the map's keyboard and mouse actions added."""

    _drag_start: tuple[int, int] | None = None

    def _set_map_view(self, map_view: MapView | None) -> None:
        """Show this view of the map, or the current question if it is None."""
        self.map = map_view
        self._show()

    def action_map(self) -> None:
        """Open the map on the whole of the current image, or close it if it is open."""
        imagery = self.session.imagery
        corners = (imagery.question_at(image, 0, 0) for image in imagery.images())
        if self.map is None and (cursor := self.session.current or next(corners, None)):
            self.say("Move to a tile, or drag over many, and press their class's key.")
            self._set_map_view(MapView.of_whole_image(imagery, cursor, self.setting.pixels))
        else:
            self.say("")
            self._set_map_view(None)

    def action_move(self, direction: str, fast: bool) -> None:
        """Move the cursor left, right, up or down."""
        self._set_map_view(self.map and self.map.moved(direction, fast, self.setting.pixels))

    def action_tint(self) -> None:
        """Switch the class colours on or off."""
        self._set_map_view(self.map and replace(self.map, tinted=not self.map.tinted))

    def action_image(self, step: int) -> None:
        """Go to the survey's next image, or to the previous one if `step` is -1."""
        self._set_map_view(self.map and self.map.on_other_image(step, self.setting.pixels))

    def action_jump(self) -> None:
        """Prompt for a place to go to."""
        self.ask("Go to a site, a longitude and latitude, or a pixel; then Enter.", self._jump)

    def _jump(self, text: str, time: float) -> None:
        """Move the cursor to the site, longitude and latitude, or pixel that the user typed."""
        try:
            if self.map:
                cursor = self.session.imagery.find(text, self.map.cursor.image)
                self._set_map_view(self.map.at(cursor, self.setting.pixels))
        except EgeriaError as error:
            self.say(str(error), is_warning=True)

    # Strokes

    def action_brush(self) -> None:
        """Switch to the next brush size."""
        self._select(self.map and self.map.with_next_brush())

    def action_patch(self) -> None:
        """Select the mapped patch under the cursor."""
        view, _, codes = self._map_codes or (None, None, None)
        if not (self.map and view and codes is not None and view == self.map.view(self.setting.pixels)):
            self.say("The map's colours are not there yet.")
        elif selected := self.map.with_patch(view, codes):
            self._select(selected)
        else:
            self.say(f"There is no patch here, or one of over {MOST_TILES:,} tiles. Zoom in.")

    def action_edits(self) -> None:
        """Switch between making labels and making hand edits."""
        if self.map:
            self._set_map_view(replace(self.map, makes_edits=not self.map.makes_edits))
            is_on = self.map.makes_edits
            self.say(
                "Keys now make hand edits. They change this map, not the model." if is_on else "Keys now give labels."
            )

    def action_put_away(self) -> None:
        """Clear the brush and the selection. If there is neither, close the map."""
        if self.map and (self.map.brush > 1 or self.map.selection):
            self._select(replace(self.map, brush=1, selection=frozenset()))
        else:
            self.action_map()

    def make_stroke(self, map_view: MapView, code: int | None) -> None:
        """Give a class to the marked tiles that are surveyed, as labels or as a hand edit.

        Tiles outside the view are left out, since an answer must be about something that was shown.
        """
        seen = map_view.view(self.setting.pixels).window
        tiles = [(map_view.cursor.image, window) for window in map_view.marked if min(window.clipped(seen)[2:]) > 0]
        if not (surveyed := self.session.imagery.surveyed(tiles)):
            self.say("None of those tiles was surveyed.")
        elif self.session.stroke(surveyed, code, map_view.makes_edits):
            self.map = replace(map_view, selection=frozenset())
            self._show(is_new=False)

    def _select(self, map_view: MapView | None) -> None:
        """Show this view of the map, and say how many tiles are marked if there are several."""
        self._set_map_view(map_view)
        if map_view:
            count = len(map_view.marked)
            self.say(f"{count} tiles. Press their class's key; Esc cancels." if count > 1 else "")

    # The mouse

    def on_mouse_down(self, event: events.MouseDown) -> None:
        """Remember where a click or a drag with the left button starts."""
        self._drag_start = self._pixel_at(event) if event.button == 1 else None

    def on_mouse_move(self, event: events.MouseMove) -> None:
        """Extend the selection while the left button is down."""
        if event.button == 1:
            self._drag_to(event)

    def on_mouse_up(self, event: events.MouseUp) -> None:
        """Move the cursor after a click, or finish the selection after a drag."""
        if self.map and self._drag_start and self._pixel_at(event) == self._drag_start:
            self._set_map_view(self.map.pointed(*self._drag_start, self.setting.pixels))
        else:
            self._drag_to(event)
        self._drag_start = None

    def _drag_to(self, event: events.MouseEvent) -> None:
        """Select the box of tiles from the start of the drag to the mouse."""
        if self.map and self._drag_start and (end := self._pixel_at(event)) and end != self._drag_start:
            self._select(self.map.dragged(self._drag_start, end))

    def _pixel_at(self, event: events.MouseEvent) -> tuple[int, int] | None:
        """Return the image's pixel under the mouse, or None if the mouse is not over the map."""
        columns, rows = self.graphics.drawn_cells(*self._picture.size)
        if self.map and self._picture.display and event.screen_x < columns and event.screen_y < rows:
            view = self.map.view(self.setting.pixels)
            return view.pixel((event.screen_x + 0.5) / columns, (event.screen_y + 0.5) / rows)
        return None
