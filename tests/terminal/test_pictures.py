import colorsys

import numpy as np
import pytest
from rich.color import Color, ColorSystem

from egeria_al.learning.session import Session
from egeria_al.mapping.legend import class_colour
from egeria_al.terminal.contrast import STRONG, USUAL, Contrast
from egeria_al.terminal.drawing import HALO, MARK, SITE_BORDER, DisplayOptions, question_montage
from egeria_al.terminal.graphics import half_blocks, with_palette
from scenes import scene, taught, write
from seasons import sites_file

WATER = np.random.default_rng(0).normal((8, 18, 22), 3, (500, 3)).clip(0).astype(np.uint8)


def opaque(rgb):
    return np.dstack([np.array([rgb], np.uint8), np.full((1, len(rgb)), 255, np.uint8)])


@pytest.mark.parametrize("level", [USUAL, STRONG])
def test_contrast_keeps_hues_and_the_order_of_brightness(level):
    colours = [(4, 10, 13), (8, 18, 22), (14, 26, 12), (60, 90, 40), (170, 140, 100), (250, 250, 240)]
    shown = Contrast.of(WATER, level).apply(opaque(colours))[0, :, :3]
    hues = [
        [colorsys.rgb_to_hsv(*(level / 255 for level in colour))[0] for colour in each] for each in (shown, colours)
    ]
    assert hues[0] == pytest.approx(hues[1], abs=0.02)
    assert (np.diff(shown.mean(axis=1)) > 0).all()
    assert shown[1].mean() > 60


def test_even_water_does_not_turn_neon_and_bright_imagery_is_left_alone():
    (shown,) = Contrast.of(np.tile([10, 30, 32], (99, 1)), STRONG).apply(opaque([(10, 30, 32)]))[0, :, :3]
    assert (shown.max() < 150, shown.min() > 0.4 * shown.max()) == (True, True)
    assert Contrast.of(WATER + 150, USUAL) is None


def test_contrast_comes_from_the_area_of_interest(tmp_path, project):
    project.set_area(sites_file(tmp_path, {"land": (56, 0, 88, 96)}))
    colours = Session(project._workspace, None).imagery.sample_colours("survey-1")
    assert colours.mean(axis=0) == pytest.approx((170, 140, 100), abs=6)


@pytest.mark.parametrize("size", [(53, 44), (530, 440), (20, 60), (2, 2)])
def test_the_mark_shows_on_glint(tmp_path, size):
    project = taught(tmp_path / "p", write(tmp_path / "a.tif", scene() // 20 + np.uint8(235)), collar="none")
    session = Session(project._workspace, None)
    rgb = question_montage(
        session.imagery, session.question_of(project.tile_at("a.tif", 70, 40)), size, 0, DisplayOptions()
    ).rgb
    assert rgb.shape == (size[1], size[0], 3)
    above_the_bars = np.asarray(with_palette(rgb).convert("RGB"))[: size[1] * 2 // 3]
    assert all((above_the_bars == colour).all(axis=2).any() for colour in (MARK, HALO)) or size == (2, 2)


@pytest.mark.parametrize("code", range(6))
def test_with_16_colours_a_class_is_drawn_as_in_the_legend(code):
    colour = class_colour(code)
    (legend,) = Color.from_rgb(*colour).downgrade(ColorSystem.STANDARD).get_ansi_codes()
    assert half_blocks(np.array([[colour]] * 2, np.uint8), 16)[0].startswith(f"\x1b[{legend};")


def test_a_tile_has_the_name_of_its_smallest_site_and_the_border_is_only_in_the_surroundings(tmp_path, project):
    project.set_zones(sites_file(tmp_path, {"lake": (0, 0, 100, 96), "bay": (40, 20, 74, 60)}))
    session = Session(project._workspace, None)
    questions = [session.question_of(project.tile_at("a.tif", x, 40)) for x in (70, 20, 130)]
    assert [session.imagery.site_at(question.place) for question in questions] == ["bay", "lake", None]
    rgb = question_montage(session.imagery, questions[0], (400, 200), 0, DisplayOptions()).rgb
    columns = np.flatnonzero((rgb == SITE_BORDER).all(axis=2).any(axis=0))
    assert columns.min() > 220
