"""Released versions of loopscore, taken from this repository's history and run as real programs."""

import io
import subprocess
import tarfile
from pathlib import Path

import pytest

RELEASES = {"0.3.0": "c0c76ec"}


class Release:
    def __init__(self, version, folder):
        line = ["git", "archive", RELEASES[version], "loopscore"]
        done = subprocess.run(line, cwd=Path(__file__).parents[1], capture_output=True)
        if done.returncode:
            pytest.skip(f"this checkout lacks the commit of {version}")
        with tarfile.open(fileobj=io.BytesIO(done.stdout)) as tar:
            tar.extractall(folder, filter="data")
        self.folder = folder

    def cli(self, project, *args, code=0):
        start = f"import sys; sys.path.insert(0, {str(self.folder)!r}); import loopscore.__main__"
        return project.cli("-c", start, *args, program="python", code=code)
