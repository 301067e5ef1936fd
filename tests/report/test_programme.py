"""The report of a programme with groups, and its evidence for a regulator."""

import base64
import csv
import html
import io
import re
import subprocess
import sys
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image

from browser import needs_chromium, probe
from egeria_al import Report
from egeria_al.geo.readers import read_layer
from egeria_al.report.views import embed
from scenes import COLOURS, expecting, geojson, layout, ring
from seasons import LATER, answer_pairs, answer_points, programme, two_flights

pytestmark = expecting("unlike anything labelled")
SWIPE = """<iframe src="report.html" style="width: 360px; height: 9000px; border: 0" onload="
  const page = this.contentDocument, figure = page.querySelector('.dates'), frames = figure.firstElementChild;
  const box = frames.getBoundingClientRect(), at = share => box.left + share * box.width, y = box.top + 9;
  const shown = () => [0.15, 0.4, 0.6, 0.85].map(share => page.elementFromPoint(at(share), y).alt[0]).join('');
  const seen = [shown()];
  frames.dispatchEvent(new PointerEvent('pointermove', {clientX: at(0.25), buttons: 1}));
  seen.push(shown());
  frames.dispatchEvent(new PointerEvent('pointermove', {clientX: at(0.95)}));
  seen.push(shown());
  figure.querySelector('input').value = 75;
  figure.querySelector('input').dispatchEvent(new Event('input'));
  const spills = page.documentElement.scrollWidth > page.documentElement.clientWidth;
  document.body.textContent = JSON.stringify([...seen, shown(), spills])"></iframe>"""


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    with programme(tmp_path_factory.mktemp("programme")) as project:
        project.date_survey("june", "2027-06-14")
        project.date_survey("september", "2027-09-02")
        yield project


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def recompute(folder):
    """Runs the script where this package cannot be imported."""
    code = "import runpy, sys; sys.modules['egeria_al'] = None; runpy.run_path('recompute.py', run_name='__main__')"
    return subprocess.run([sys.executable, "-W", "error", "-c", code], cwd=folder, capture_output=True, text=True)


def unpacked(folder, report):
    report.write_evidence(folder / "e.zip")
    ZipFile(folder / "e.zip").extractall(folder / "e")
    result = recompute(folder / "e")
    stated = len(table(folder / "e" / "figures.csv"))
    assert (result.returncode, result.stdout.splitlines()[-1:]) == (0, [f"{stated} of {stated} figures agree."]), result
    return folder / "e"


def test_the_first_page_answers_a_managers_questions(tmp_path, audited):
    Report(audited).write_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    first = " ".join(
        html.unescape(re.sub("<[^>]*>", " ", page.partition("<body>")[2].partition("</section>")[0])).split()
    )
    for words in (
        "june (2027-06-14) to september (2027-09-02)",
        "-50% at the treated sites and by 0% at the control sites",
        "does not prove",
        "N001 in site 4",
        "Sites that grew, with what they have now: open",
        "Do not send the boat to the control sites",
        "Not confirmed so far: 1 of 1",
    ):
        assert words in first
    assert re.search(r"treated 1\. cleared fell [^A-Za-z]*to[^A-Za-z]* -100%", first)
    urls = re.findall(r'base64,([^"]*)', page.partition('id="site-1"')[2])[:2]
    before, after = (np.asarray(Image.open(io.BytesIO(base64.b64decode(url)))) for url in urls)
    for picture, code in ((before, 2), (after, 0)):
        assert np.median(picture, axis=(0, 1)) == pytest.approx(COLOURS[code], abs=12)
    assert (before[..., :2].min(axis=2) - before[..., 2].astype(int) > 150).any()  # the bed's yellow outline


@needs_chromium
def test_the_swipe_on_a_phone(tmp_path, audited):
    Report(audited).write_html(tmp_path / "report.html")
    assert probe(tmp_path, SWIPE) == ["BBAA", "BAAA", "BAAA", "BBBA", False]


def test_even_a_picture_of_noise_keeps_to_its_bytes():
    noise = np.random.default_rng(0).integers(0, 256, (500, 400, 4), np.uint8) | np.array([0, 0, 0, 255], np.uint8)
    assert len(embed(noise, 45_000).url) < 45_000 * 4 / 3 + 30


def test_the_table_of_sites_has_their_fields_and_groups(tmp_path, audited):
    for name in ("s.csv", "s.gpkg"):
        Report(audited).write_sites(tmp_path / name)
    rows = [(row["scope"], row["group"], row["treatment"], row["verdict"]) for row in table(tmp_path / "s.csv")]
    assert (rows[2][:3], rows[-2]) == (("zone", "treated", "Treated"), ("group", "treated", "", "fell"))
    assert read_layer(tmp_path / "s.gpkg").fields["group"].tolist() == ["treated", "treated", "control", ""]


def test_the_script_computes_the_reports_figures_and_notices_another_answer(tmp_path, audited, egeria):
    report = Report(audited)
    folder = unpacked(tmp_path, report)
    figures = {(row["name"], row["figure"]): row for row in table(folder / "figures.csv")}
    assert (
        float(figures["treated minus control", "contrast"]["high"]) == report.change.contrast("treated", "control").high
    )
    assert figures["cleared", "verdict"]["value"] == "fell"
    places = table(folder / "places.csv")
    assert len(places) == len(audited.audit_points())
    assert {(row["answered_by"], row["flown"], row["status"]) for row in places if row["date"] == "after"} == {
        (audited.labeller, "2027-09-02", "answered")
    }
    total = sum(float(row["weight_ha"]) for row in places if row["date"] == "before")
    assert total == pytest.approx(report.change.shared_hectares)
    text = (folder / "places.csv").read_text("utf-8")
    (folder / "places.csv").write_text(text.replace("answered,egeria", "answered,water", 1), "utf-8")
    assert (recompute(folder).returncode, "DIFFERS" in recompute(folder).stdout) == (1, True)
    egeria("evidence", "--project", audited.folder)
    assert {"METHOD.txt", "report.html", "sites.geojson"} < set(ZipFile(tmp_path / "evidence.zip").namelist())


def test_the_script_agrees_on_an_untidy_history(tmp_path):
    project, rng = two_flights(tmp_path), np.random.default_rng(0)
    with project.copy(tmp_path / "copy") as copy:
        answer_pairs(copy, copy.audit_change("june", "september", 40, seed=5))
    answer_points(project, project.audit(40, survey="june"), layout())
    answer_points(project, project.audit(45, survey="june", new=True), layout())
    answer_points(project, project.audit(50))
    for size in (70, 130):
        for pair in project.audit_change("june", "september", size)[:-3]:
            for point in pair.unanswered:
                truth = (LATER if point == pair.after else layout())[point.y, point.x]
                project.answer(point, rng.choice([project.classes[truth], "egeria", None], p=[0.88, 0.06, 0.06]))
    boxes = {"=a": (10, 10, 120, 40), "b": (60, 20, 140, 90)}
    project.set_zones(
        geojson(tmp_path / "z.geojson", *(({"name": n}, "Polygon", [ring(*b)]) for n, b in boxes.items())), "name"
    )
    statuses = {row["status"] for row in table(unpacked(tmp_path, Report(project)) / "places.csv")}
    assert statuses == {"answered", "can't tell", "unanswered", "set aside"}
    project.merge(tmp_path / "copy")
    assert any(0 < float(row["share"] or 0) < 1 for row in table(unpacked(tmp_path, Report(project)) / "places.csv"))


def test_evidence_on_one_survey_and_on_none(tmp_path, project, egeria):
    assert "Use `egeria audit` first" in egeria("evidence", "--project", "project", status=1).err
    assert not (tmp_path / "evidence.zip").exists()
    answer_points(project, project.audit(40), layout())
    (row,) = table(unpacked(tmp_path, Report(project)) / "figures.csv")
    assert float(row["low"]) == pytest.approx(project.estimate()["egeria"].hectares.low)
