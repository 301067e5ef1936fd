"""What keys and the mouse do on the live map."""

from dataclasses import replace

from textual import events

from egeria_al.core.errors import EgeriaError
from egeria_al.terminal.display import Display
from egeria_al.terminal.map_view import MOST_TILES, STEPS, MapView

MAP_COMMANDS = {"t": "tint", "[": "image(-1)", "]": "image(1)", "escape": "put_away"}
MAP_COMMANDS |= {"b": "brush", "w": "patch", "j": "jump", "e": "edits"}
MAP_COMMANDS |= {f"{shift}{way}": f"move('{way}', {bool(shift)})" for way in STEPS for shift in ("", "shift+")}


class MapKeys(Display):
    _drag_start: tuple[int, int] | None = None

    def _look_at(self, place: MapView | None) -> None:
        self.map = place
        self._show()

    def action_map(self) -> None:
        imagery = self.session.imagery
        corners = (imagery.question_at(image, 0, 0) for image in imagery.images())
        if self.map is None and (cursor := self.session.current or next(corners, None)):
            self.say("Move to a tile, or drag over many, and press their class's key.")
            self._look_at(MapView.of_whole_image(imagery, cursor, self.setting.pixels))
        else:
            self.say("")
            self._look_at(None)

    def action_move(self, direction: str, fast: bool) -> None:
        self._look_at(self.map and self.map.moved(direction, fast, self.setting.pixels))

    def action_tint(self) -> None:
        self._look_at(self.map and replace(self.map, tinted=not self.map.tinted))

    def action_image(self, step: int) -> None:
        self._look_at(self.map and self.map.on_other_image(step, self.setting.pixels))

    def action_jump(self) -> None:
        self.ask("Go to a zone, a longitude and latitude, or a pixel; then Enter.", self._jump)

    def _jump(self, text: str, time: float) -> None:
        try:
            if self.map:
                cursor = self.session.imagery.find(text, self.map.cursor.image)
                self._look_at(self.map.at(cursor, self.setting.pixels))
        except EgeriaError as error:
            self.say(str(error), is_warning=True)

    # Strokes

    def action_brush(self) -> None:
        self._select(self.map and self.map.with_next_brush())

    def action_patch(self) -> None:
        view, _, codes = self._map_codes or (None, None, None)
        if not (self.map and view and codes is not None and view == self.map.view(self.setting.pixels)):
            self.say("The map's colours are not there yet.")
        elif selected := self.map.with_patch(view, codes):
            self._select(selected)
        else:
            self.say(f"There is no patch here, or one of over {MOST_TILES:,} tiles. Zoom in.")

    def action_edits(self) -> None:
        if self.map:
            self._look_at(replace(self.map, makes_edits=not self.map.makes_edits))
            is_on = self.map.makes_edits
            self.say("Keys now make hand edits: final on this map, and not learned." if is_on else "Keys now label.")

    def action_put_away(self) -> None:
        if self.map and (self.map.brush > 1 or self.map.selection):
            self._select(replace(self.map, brush=1, selection=frozenset()))
        else:
            self.action_map()

    def make_stroke(self, place: MapView, code: int | None) -> None:
        """Only of what is in view, since no answer may be about what was not shown."""
        seen = place.view(self.setting.pixels).window
        tiles = [(place.cursor.image, window) for window in place.marked if min(window.clipped(seen)[2:]) > 0]
        if not (surveyed := self.session.imagery.surveyed(tiles)):
            self.say("None of those tiles was surveyed.")
        elif self.session.stroke(surveyed, code, place.makes_edits):
            self.map = replace(place, selection=frozenset())
            self._show(is_new=False)

    def _select(self, place: MapView | None) -> None:
        self._look_at(place)
        if place:
            count = len(place.marked)
            self.say(f"{count} tiles. Press their class's key; Esc lets go of them." if count > 1 else "")

    # The mouse

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._drag_start = self._pixel_at(event) if event.button == 1 else None

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button == 1:
            self._drag_to(event)

    def on_mouse_up(self, event: events.MouseUp) -> None:
        if self.map and self._drag_start and self._pixel_at(event) == self._drag_start:
            self._look_at(self.map.pointed(*self._drag_start, self.setting.pixels))
        else:
            self._drag_to(event)
        self._drag_start = None

    def _drag_to(self, event: events.MouseEvent) -> None:
        if self.map and self._drag_start and (end := self._pixel_at(event)) and end != self._drag_start:
            self._select(self.map.dragged(self._drag_start, end))

    def _pixel_at(self, event: events.MouseEvent) -> tuple[int, int] | None:
        """Of the image, if the mouse is over the map."""
        columns, rows = self.graphics.drawn_cells(*self._picture.size)
        if self.map and self._picture.display and event.screen_x < columns and event.screen_y < rows:
            view = self.map.view(self.setting.pixels)
            return view.pixel((event.screen_x + 0.5) / columns, (event.screen_y + 0.5) / rows)
        return None
