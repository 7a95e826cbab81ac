"""Run a peer that needs NumPy 1, in a virtual environment of its own under build/."""

import json
import subprocess
import sys
from pathlib import Path

from recording import ROOT

_FOLDER = ROOT / "build" / "peers"
_PACKAGES = ["numpy<2", "scipy<1.14", "scikit-learn", "fasttext-wheel", "omikuji", "napkinxc"]


def run_peer(*arguments):
    """Return what `outside_peers.py` measures, given these arguments."""
    if not (_FOLDER / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", _FOLDER], check=True)
        subprocess.run([_FOLDER / "bin/pip", "install", "--quiet", *_PACKAGES], check=True)
        (_FOLDER / "ready").touch()
    command = [
        _FOLDER / "bin/python",
        Path(__file__).with_name("outside_peers.py"),
        *map(str, arguments),
    ]
    done = subprocess.run(command, check=True, capture_output=True)  # They print their progress.
    return json.loads(done.stdout.splitlines()[-1])
