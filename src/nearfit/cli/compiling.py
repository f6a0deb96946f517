"""The command `compile` fills the cache of kernels, so that no later run waits for the compiler."""

from nearfit.cli.terminal import busy
from nearfit.errors import NearfitError

_REMEDY = "Set NUMBA_CACHE_DIR to a folder that can be written, both now and whenever nearfit runs."


def compile() -> None:
    """Compile for this processor now, and print where the result is kept.

    Otherwise each job compiles what it needs when it first runs. Use this in a Dockerfile, or after
    installing for other users. NUMBA_CACHE_DIR chooses the folder.

    \b
      nearfit compile
    """
    from nearfit.cli.workload import run_every_job
    from nearfit.runtime import caching
    from nearfit.runtime.compiling import FEATURES
    from nearfit.search.processors import best_for

    if not (folder := caching.writable_folder()):
        tried = ", ".join(map(str, caching.candidate_folders()))
        raise NearfitError(
            f"No folder for compiled code can be written. These were tried: {tried}. {_REMEDY}"
        )
    with busy("Compiling"):
        run_every_job()
    if caching.failures:
        raise NearfitError(f"Compiled code could not be saved in {folder}: {caching.failures[0]}. {_REMEDY}")
    print(f"Compiled for this processor ({best_for(FEATURES)}), in {folder}")
