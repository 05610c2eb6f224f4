"""Programs that some tests need, from the PATH or else from conda-forge."""

import shutil
import subprocess
from pathlib import Path

from tests.support.servers import CACHE, UnavailableError


def program(name, package=None):
    """The path of a program. Its conda-forge package is installed in the cache if need be."""
    package = package or name
    path = Path(shutil.which(name) or CACHE / package / "bin" / name)
    if not path.exists():
        if not shutil.which("micromamba"):
            raise UnavailableError(f"needs {name} on the PATH, or micromamba to install {package}")
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", CACHE / package]
        subprocess.run([*create, "--channel", "conda-forge", package], check=True)
    return path
