import csv
import html
import re
from dataclasses import replace

import pytest

from browser import needs_chromium, probe
from egeria_al import Report, Standing
from egeria_al.geo.readers import read_layer
from egeria_al.monitoring.compare import map_warnings
from egeria_al.report.wording import AreaText
from scenes import expecting, geojson, ring, scene, taught, write
from seasons import SITES, answer_pairs, sites_file, two_flights

NAME = "<b>=1+1"
PROBE = """<iframe src="report.html" onload="
  const page = this.contentDocument;
  document.body.textContent = JSON.stringify({
    text: page.body.innerText, bold: page.querySelectorAll('b').length,
    pictures: [...page.images].map(picture => picture.naturalWidth),
    requests: this.contentWindow.performance.getEntriesByType('resource').map(entry => entry.name),
    links: [...page.querySelectorAll('[src], [href]')].map(e => (e.src || e.href).split(':')[0]),
  })"></iframe>"""


@pytest.fixture
def audited(tmp_path, image):
    project = taught(tmp_path, image, ["water", "=land", NAME], survey="<i>june")
    for point in project.audit(60):
        project.answer(point, project.classes[point.x // 48])
    return project


@needs_chromium
@expecting("report leads with")
def test_the_report_in_a_browser(tmp_path, audited, egeria):
    egeria(
        "report", "--zones", geojson(tmp_path / "z.geojson", ({"name": "<b>Bay"}, "Polygon", [ring(10, 10, 120, 80)]))
    )
    seen = probe(tmp_path, PROBE)
    assert (seen["requests"], set(seen["links"]), seen["bold"], seen["pictures"]) == ([], {"data"}, 0, [1400, 1400])
    for words in (f"ha of {NAME}", "<i>june", "<b>Bay", "95% interval", "20 m", "Mapped figures have no interval"):
        assert words in seen["text"]


def test_json_and_csv_hold_the_same_figures_and_no_formula(tmp_path, audited, egeria):
    figures = egeria("report", "--json", "--csv", "r.csv").json
    rows = list(csv.DictReader((tmp_path / "r.csv").read_text("utf-8-sig").splitlines()))
    assert not [cell for row in rows for cell in row.values() if cell.startswith(("=", "+", "@"))]
    (row,) = [row for row in rows if (row["class"], row["figure"], row["basis"]) == ("'=land", "hectares", "audited")]
    assert {end: float(row[end]) for end in ("value", "low", "high")} == figures["audit"]["classes"]["=land"][
        "hectares"
    ]


def test_without_audit_or_georeferencing_the_report_says_so(tmp_path, egeria):
    taught(tmp_path, write(tmp_path / "a.png", scene()))
    assert "has no audit" in egeria("report").out
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(words in page for words in ("of the area mapped as egeria", "not audited", "No scale is known"))
    assert "95%" not in page
    assert "--overwrite" in egeria("report", status=1).err


MANY = {
    f"<b>a rather long name of site {x} {y}": (x, y, x + 6, y + 8) for x in range(0, 120, 6) for y in range(0, 80, 8)
}
# The page's own style for print, in what A4's width and Letter's height leave within the margins.
PRINT_PROBE = """<iframe src="report.html" style="width: 182mm; height: 5000mm; border: 0" onload="
  const page = this.contentDocument;
  for (const rule of page.styleSheets[0].cssRules)
    if (rule.media) rule.media.mediaText = rule.media.mediaText == 'print' ? 'all' : 'not all';
  const first = page.querySelector('.first');
  document.body.textContent = JSON.stringify({
    text: first.innerText, millimetres: first.getBoundingClientRect().bottom * 25.4 / 96,
    spills: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    bold: page.querySelectorAll('b').length,
    pictures: first.querySelectorAll('img').length, arrows: first.querySelectorAll('.north').length,
    plotted: first.querySelectorAll('.bar circle').length, numbers: first.querySelectorAll('.number').length,
    panels: [...page.querySelectorAll('.frames')].filter(f => f.firstChild.x < f.lastChild.x).length,
    rows: page.querySelectorAll('#every-site tbody tr').length,
  })"></iframe>"""


@needs_chromium
@pytest.mark.parametrize("sites", [SITES, MANY], ids=["3 sites", "200 sites"])
@expecting("unlike anything labelled")
def test_the_managers_page_fits_one_sheet(tmp_path, sites):
    project = two_flights(tmp_path, sites)
    drawn = geojson(tmp_path / "e.geojson", ({"class": "water"}, "Polygon", [ring(100, 60, 130, 90)]))
    project.import_edits(drawn, survey="june")
    with project.all_or_nothing():
        answer_pairs(project, project.audit_change("june", "september", max(11 * len(sites), 90)))
    Report(project).write_html(tmp_path / "report.html")
    seen = probe(tmp_path, PRINT_PROBE)
    assert (seen["millimetres"] < 251, seen["spills"], seen["bold"]) == (True, False, 0), seen
    assert (seen["pictures"], seen["arrows"], seen["rows"]) == (1, 1, 200 if sites is MANY else 0)
    assert (seen["plotted"], seen["numbers"], seen["panels"]) == (len(sites),) * 3
    assert (tmp_path / "report.html").stat().st_size < 20e6
    for words in ("Did the egeria go?", f"of {len(sites)} sites", "grew", "Where the boat", "No check from the field"):
        assert words in seen["text"]


@expecting("unlike anything labelled")
def test_the_site_table_as_csv_and_joined_to_the_zones(tmp_path, egeria):
    project = two_flights(tmp_path, {"all zones": SITES["treated"], "=far": (900, 0, 950, 40)})
    project.configure(units="acres")
    answer_pairs(project, project.audit_change("june", "september", 60))
    options = ("--sites", "s.csv", "--sites", "s.gpkg", "--project", "p", "--json")
    net = egeria("report", *options).json["change"]["zones"]["all zones"]["egeria"]["audited_net"]
    total, site, far = csv.DictReader((tmp_path / "s.csv").read_text("utf-8-sig").splitlines())
    assert [(row["scope"], row["zone"]) for row in (total, site, far)] == [
        ("total", ""),
        ("zone", "all zones"),
        ("zone", "'=far"),
    ]
    assert (site["verdict"], float(site["audited_net_low_ha"]), far["remark"]) == (
        "fell",
        net["low"],
        "no surveyed ground",
    )
    assert float(site["audited_net_ac"]) == pytest.approx(net["value"] * 2.4710538)
    layer = read_layer(tmp_path / "s.gpkg")
    assert (layer.fields["zone"].tolist(), layer.fields["audited_net_ha"][0]) == (["all zones", "=far"], net["value"])
    assert layer.shapes[0].equals(project.zones.outlines["all zones"])
    egeria("report", "--alone", "--overwrite", *options)
    assert read_layer(tmp_path / "s.gpkg").fields["mapped_area_ha"][0] < 0.01


def test_a_zone_of_any_name_can_be_told_from_the_total(tmp_path, project):
    zones = sites_file(tmp_path, {"all zones": SITES["treated"], "other": SITES["spreading"]})
    Report(project, zones=zones).write_csv(tmp_path / "r.csv")
    rows = csv.DictReader((tmp_path / "r.csv").read_text("utf-8-sig").splitlines())
    pixels = [
        (row["scope"], int(row["value"])) for row in rows if (row["zone"], row["figure"]) == ("all zones", "pixels")
    ]
    assert [sum(count for scope, count in pixels if scope == kind) for kind in ("total", "zone")] == [4608, 2304]


@expecting("unlike anything labelled")
def test_an_unaudited_change_gets_no_verdict_in_the_report(tmp_path):
    Report(two_flights(tmp_path)).write_html(tmp_path / "report.html")
    first = (tmp_path / "report.html").read_text("utf-8").partition("</section>")[0]
    assert "the change has not been audited" in first
    assert (first.count(">not audited<"), 'class="fell"' in first) == (4, False)


def words_of(report, folder):
    report.write_html(folder / "report.html")
    body = (folder / "report.html").read_text("utf-8").partition("<body>")[2].partition("<script>")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def with_audited_change(folder, sites=SITES, **options):
    project = two_flights(folder, sites)
    answer_pairs(project, project.audit_change("june", "september", 90, **options))
    return project


@expecting("unlike anything labelled")
def test_an_audit_of_change_gives_each_surveys_headline_and_nothing_denies_it(tmp_path, egeria):
    project = with_audited_change(tmp_path)
    whole = Report(project).change.classes["egeria"]
    text = AreaText.in_units("hectares")
    for report, area in (
        (Report(project), whole.audited_after),
        (Report(project, alone=True), whole.audited_after),
        (Report(project, "june"), whole.audited_before),
    ):
        page = words_of(report, tmp_path)
        assert "{} ha of egeria 95% interval: {} to {} ha.".format(*text.ends(area)) in page
        assert not re.search("no audit|not audited|gives intervals|An audit can", page)
    said = egeria("report", "--project", "p", "--overwrite").out
    assert (f"{text.range(whole.audited_after)} in september" in said, "no audit" in said) == (True, False)


@expecting("unlike anything labelled")
def test_an_audit_of_change_at_some_sites_is_not_taken_for_all_the_ground(tmp_path):
    page = words_of(Report(with_audited_change(tmp_path, zones=sites_file(tmp_path, SITES))), tmp_path)
    assert "mapped as egeria A mapped figure: only part of this ground is audited" in page
    assert ("has no audit" in page, "its totals are mapped figures" in page) == (False, True)


@expecting("unlike anything labelled")
def test_a_manager_reads_each_thing_once_and_in_plain_words(tmp_path):
    project = with_audited_change(tmp_path, SITES | {"far": (900, 0, 950, 40)})
    report = Report(project)
    page, text = words_of(report, tmp_path), AreaText.in_units("hectares")
    assert not re.search("[Zz]one|Keep going|committee|Map: ", page)
    assert "Site far lies outside the surveyed imagery." in page
    assert report.change.warnings
    assert {page.count(line) for line in (*report.change.warnings, *report.change.notes)} == {1}
    site = report.change.zones["spreading"]["egeria"]
    assert f"{text.range(site.audited_net, is_signed=True)} from near 0" in page.partition("2. spreading grew")[2]
    assert f"june {text.range(site.audited_before)} ha september {text.range(site.audited_after)} ha" in page
    assert "Audited ha (" not in page.partition("egeria in september")[2]
    outside = text(report.change.shared_hectares / 2)
    assert f"which also covers {outside} ha of ground outside the sites" in page
    assert f"covers {outside} ha of ground outside" in words_of(Report(project, alone=True), tmp_path)
    total = report.change.classes["egeria"].audited_after
    assert f"{text(total.value, total.high)} ha of egeria" in page.partition("egeria in september")[2]


@expecting("unlike anything labelled")
def test_the_total_is_explained_only_where_the_sites_do_not_add_up(tmp_path):
    project = two_flights(tmp_path)
    assert "add up" not in words_of(Report(project, zones=sites_file(tmp_path, SITES)), tmp_path)
    project.set_zones(sites_file(tmp_path, {"west": (0, 0, 60, 48), "east": (40, 0, 100, 48)}))
    page = words_of(Report(project), tmp_path)
    assert ("where they overlap once" in page, "ha of ground outside" in page) == (True, False)


@expecting("unlike anything labelled")
def test_a_hand_edit_is_named_beside_the_picture_of_change(tmp_path):
    project = two_flights(tmp_path)
    drawn = geojson(tmp_path / "e.geojson", ({"class": "water"}, "Polygon", [ring(100, 60, 130, 90)]))
    project.import_edits(drawn, survey="june")
    assert words_of(Report(project), tmp_path).count("has hand edits") == 1
    figure = re.search('<figure class="change">.*?</figure>', (tmp_path / "report.html").read_text("utf-8"), re.DOTALL)
    assert "The map of june has hand edits (1)." in figure[0]


def test_an_unchecked_site_gets_a_warning_only_without_an_audit(tmp_path):
    audited = with_audited_change(tmp_path).change("june", "september").classes["egeria"]
    sites = {"Bay": {"egeria": replace(audited, audited_net=None)}, "Reach": {"egeria": audited}}
    standing = Standing("checked", 30, "checked", unchecked_sites=["Bay", "Reach"])
    (warning,) = map_warnings({"september": standing}, "egeria", {"egeria": audited}, sites)
    assert "mapped change at Bay yet: september is unchecked there" in warning
