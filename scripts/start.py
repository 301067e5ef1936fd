"""Set up .venv with the locked dependencies if need be, then run the demo or the tests. Needs only Python."""

import argparse
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
ACTIONS = {"demo": ["egeria_al", "demo"], "test": ["pytest", "-n", "auto", "--maxprocesses", "4"]}


def install():
    lock, receipt = ROOT / "requirements.lock", ENVIRONMENT / "installed"
    wanted = hashlib.sha256(lock.read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if receipt.exists() and receipt.read_text() == wanted:
        return
    print(f"Installing into {ENVIRONMENT}. This takes a minute or two, once.", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    subprocess.run([PROGRAMS / "python", "-m", "pip", "install", "--quiet", "-r", lock, "-e", ROOT], check=True)
    # pip compiles the libraries, but not a package that it only links to.
    subprocess.run([PROGRAMS / "python", "-m", "compileall", "-q", ROOT / "egeria_al"], check=False)
    receipt.write_text(wanted)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=ACTIONS)
    known, rest = parser.parse_known_args()
    if sys.version_info[:2] < (3, 11):  # noqa: UP036
        sys.exit("egeria-al needs Python 3.11 or later. Run this script with one.")
    try:
        install()
    except subprocess.CalledProcessError:
        sys.exit("The installation failed; the cause is above. On Debian and Ubuntu it needs python3-venv.")
    folder = ROOT if known.action == "test" else None
    status = subprocess.run([PROGRAMS / "python", "-m", *ACTIONS[known.action], *rest], cwd=folder).returncode
    if known.action == "demo" and status == 0:
        activate = os.path.relpath(PROGRAMS / "activate")
        print(f"To have the egeria command, first run: {'' if os.name == 'nt' else '. '}{activate}", file=sys.stderr)
    sys.exit(status)


if __name__ == "__main__":
    main()
