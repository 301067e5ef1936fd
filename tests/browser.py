"""Chromium, without a screen or a network."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="no Chromium on the PATH")


def chromium(folder, page, *more):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={folder / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    return subprocess.run(
        [CHROMIUM, *flags, *more, (folder / page).as_uri()], capture_output=True, text=True, timeout=180
    )


def probe(folder, page):
    """Opens a page that replaces its body by JSON, and returns that."""
    (folder / "probe.html").write_text(page)
    browser = chromium(folder, "probe.html", "--allow-file-access-from-files", "--enable-logging=stderr", "--dump-dom")
    # The report's own policy blocks any request, and a blocked one would show in the console.
    assert "CONSOLE" not in browser.stderr
    return json.loads(html.unescape(re.search("<body>(.*)</body>", browser.stdout, re.DOTALL)[1]))
