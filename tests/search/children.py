"""Fresh interpreters, for what depends on the state of a whole process."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

from nearfit.runtime.progress import COMPILING

ROOT = Path(__file__).parents[2]


def output_of(script, **environment):
    """The words that `script` prints. It must succeed, and warn of nothing."""
    child = subprocess.run(
        [sys.executable, "-c", dedent(script)],
        cwd=ROOT,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=600,  # only so that a deadlock ends
    )
    assert (child.returncode, child.stderr.replace(COMPILING + "\n", "", 1)) == (0, "")
    return child.stdout.split()
