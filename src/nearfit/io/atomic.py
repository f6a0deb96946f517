"""Output that appears whole or not at all, and never in place of an input."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nearfit.errors import NearfitError
from nearfit.options import FilePath

_OPEN_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


@contextmanager
def written_whole(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds.

    A symbolic link is written through. A device or a pipe receives a copy of the finished file.
    """
    target = Path(os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser raises on a file named ~x
    try:
        if target.is_dir() or str(path).endswith(os.sep):
            raise NearfitError(f"Cannot write {path}: it is a folder. Give the name of a file.")
        with (_copied_into if _is_stream(target) else _renamed_to)(target) as temporary:
            yield temporary
    except BrokenPipeError:
        raise  # the reader has seen enough, which is nobody's mistake
    except OSError as error:
        if not target.parent.exists():
            raise NearfitError(
                f"Cannot write {path}: there is no folder {target.parent}. Create it, or choose another."
            ) from None
        raise NearfitError(
            f"Cannot write {path}: {error.strerror or error}. Choose a place that is writable and has room."
        ) from None


def check_writable(path: FilePath) -> None:
    """Give now the refusal that writing would give later, and leave nothing behind."""
    with suppress(_Rehearsed), written_whole(path):
        raise _Rehearsed


class _Rehearsed(Exception):
    pass


def check_not_an_input(output: FilePath | None, inputs: Iterable[FilePath]) -> None:
    """Refuse an output that is one of the inputs under any name: a link, or redirected standard input."""
    for source in inputs:
        with suppress(OSError, AttributeError):  # no such file, or standard input is closed
            read = os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).stat()
            if output and Path(output).is_file() and os.path.samestat(read, Path(output).stat()):
                raise NearfitError(f"The output {output} is also an input. Choose another name for it.")


def _is_stream(target: Path) -> bool:
    # /dev/stdout may lead to a regular file, which the shell holds open and perhaps appends to.
    return str(target).startswith(_OPEN_DESCRIPTORS) or (target.exists() and not target.is_file())


@contextmanager
def _copied_into(target: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="nearfit-") as folder:
        temporary = Path(folder, target.name)
        yield temporary
        with temporary.open("rb") as finished, target.open("ab") as stream:
            shutil.copyfileobj(finished, stream)


@contextmanager
def _renamed_to(target: Path) -> Iterator[Path]:
    real = Path(os.path.realpath(target))
    if real.exists():
        real.open("ab").close()  # a rename alone would replace a read-only file
    temporary = real.with_name(f".nearfit-{os.urandom(6).hex()}{target.suffix}")
    temporary.touch(exist_ok=False)  # honours the umask, where mkstemp would make it private
    try:
        if real.exists():
            shutil.copymode(real, temporary)
        yield temporary
        temporary.replace(real)
    finally:
        temporary.unlink(missing_ok=True)
