"""Draw the README's pictures of the synthetic sample survey: the real screen, image beside map, and the report."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib import get_data_path
from PIL import Image, ImageChops, ImageDraw, ImageFont

from benchmark_data import sample_project
from egeria_al import Report
from egeria_al.experiments.demo import run_demo
from egeria_al.terminal.contrast import LEVELS
from pseudo_terminal import Terminal

CELL_WIDTH, CELL_HEIGHT = 9, 18
REPORT_WINDOW = 1100, 1400  # higher than the report's first page
FONT = ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", "DejaVuSansMono.ttf"), 15)


def photograph(screen):
    """What a terminal would show of a pyte screen."""
    picture = Image.new("RGB", (screen.columns * CELL_WIDTH, screen.lines * CELL_HEIGHT))
    pen = ImageDraw.Draw(picture)
    for y in range(screen.lines):
        for x in range(screen.columns):
            cell, left, top = screen.buffer[y][x], x * CELL_WIDTH, y * CELL_HEIGHT
            ink, paper = (
                f"#{c}" if len(c) == 6 else usual for c, usual in ((cell.fg, "#e4e4e4"), (cell.bg, "#121212"))
            )
            pen.rectangle((left, top, left + CELL_WIDTH, top + CELL_HEIGHT), paper)
            if height := {"\N{UPPER HALF BLOCK}": CELL_HEIGHT // 2, "\N{FULL BLOCK}": CELL_HEIGHT}.get(cell.data):
                pen.rectangle((left, top, left + CELL_WIDTH, top + height - 1), ink)
            else:
                pen.text((left, top), cell.data, ink, FONT)
    return picture


def draw_report(path):
    """The first page of the report that `egeria demo` writes, as Chromium shows it."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if browser is None:
        sys.exit(f"{path.name} needs Chromium on the PATH.")
    with TemporaryDirectory() as scratch:
        demo, shot = Path(scratch, "demo"), Path(scratch, "shot.png")
        run_demo(demo, 0, print).project.close()
        page = demo / "report.html"
        only_first = "body > :not(.first) { display: none; }</style>"
        page.write_text(page.read_text("utf-8").replace("</style>", only_first, 1), "utf-8")
        flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-sync"]
        flags += ["--disable-component-update", "--hide-scrollbars", f"--user-data-dir={Path(scratch, 'profile')}"]
        flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        flags += ["--window-size={},{}".format(*REPORT_WINDOW), f"--screenshot={shot}"]
        subprocess.run([browser, *flags, page.as_uri()], check=True, capture_output=True, timeout=180)
        picture = Image.open(shot).convert("RGB")
    _, top, _, bottom = ImageChops.invert(picture).getbbox()
    # A palette keeps the file small, although it holds photographs.
    picture = picture.crop((0, 0, picture.width, min(bottom + top, picture.height)))
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(path, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parents[1] / "docs" / "images")
    parser.add_argument("--only-report", action="store_true", help="draw report.png, and leave the others")
    options = parser.parse_args()
    folder = options.folder
    folder.mkdir(exist_ok=True)
    draw_report(folder / "report.png")
    if options.only_report:
        sys.exit()
    with TemporaryDirectory() as scratch, sample_project(scratch, 120) as project:
        Report(project).write_picture(Path(scratch, "map.png"))
        Image.open(Path(scratch, "map.png")).reduce(2).save(folder / "map.jpg", quality=88)
        with Terminal(
            "label", "--project", scratch, "--image", "june-east.tif", "--pixel", "760,470", size=(130, 36)
        ) as terminal:
            terminal.wait_for_picture()
            terminal.press("-")
            terminal.wait_for("Learned from")
            for key in "3u":
                terminal.press(key)
            terminal.wait_for("the last 20")
            for _ in LEVELS:  # back to the usual contrast, with a message that says so
                terminal.press("c")
            photograph(terminal.screen).save(folder / "screen.png", optimize=True)
            terminal.finish("q")
