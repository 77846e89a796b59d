"""Names the damaged file when a command fails on one, since Polars does not."""

from collections.abc import Iterator
from contextlib import contextmanager

from recrawl.errors import RecrawlError
from recrawl.storage.faults import reaching
from recrawl.storage.places import Place


@contextmanager
def naming_damage(root: Place) -> Iterator[None]:
    try:
        with reaching(root):
            yield
    except BaseException as error:  # a panic in Polars is no Exception
        # An error of the system's, such as a full disk, is its own cause.
        unread = isinstance(error, FileNotFoundError) or (isinstance(error, OSError) and error.errno is None)
        from_files = unread or type(error).__module__.startswith(("polars", "pyo3"))
        if from_files and (message := _damage(root.resolve())):
            raise RecrawlError(message) from None
        raise


def _damage(root: Place) -> str | None:
    """Look for damaged files. It reads the whole home, so call it only after a failure."""
    from recrawl.store import damage
    from recrawl.store.home import Home

    return damage.message(damage.find(Home(root).parts)) if (root / "record" / "manifest.json").is_file() else None
