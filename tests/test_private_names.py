"""A library may drop a private name in any release."""

import re

from scenes import ROOT

IMPORT = re.compile(r"^\s*(?:from|import) (?!egeria_al).*\b_[a-z].*$", re.MULTILINE)


def test_nothing_private_is_imported_from_a_library():
    assert [
        line for path in (ROOT / "egeria_al").rglob("*.py") for line in IMPORT.findall(path.read_text("utf-8"))
    ] == []
