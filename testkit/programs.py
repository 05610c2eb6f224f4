"""Programs that some tests need."""

import shutil
import subprocess
from pathlib import Path

from testkit.servers import CACHE, UnavailableError, locked


def program(name, conda_package=None):
    """Its path. One that is not on the PATH is installed in the cache, if conda-forge has it."""
    if found := shutil.which(name):
        return Path(found)
    if conda_package is None:
        raise UnavailableError(f"needs {name} on the PATH")
    prefix = CACHE / conda_package  # conda's files name their folder, so they cannot be moved in
    with locked(CACHE / f"{conda_package}.lock"):
        if not (prefix / "bin" / name).exists():
            if not shutil.which("micromamba"):
                raise UnavailableError(f"needs {name} on the PATH, or micromamba to install it")
            create = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix]
            with locked(CACHE / "micromamba.lock"):
                subprocess.run([*create, "--channel", "conda-forge", conda_package], check=True)
    return prefix / "bin" / name
