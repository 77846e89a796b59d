"""What a bucket's failure means: a mistake to mend, or a fault that may pass."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from recrawl.errors import RecrawlError, TransientError

# Each request is tried again so many times, after waits that grow to a few seconds.
RETRIES, RETRY_SECONDS = 8, 60

# obstore and Polars share a client, whose errors reach Python as text.
_OF_A_BUCKET = re.compile(r"object.store error|Generic (S3|GCS|MicrosoftAzure) error|Error performing \w+ ", re.I)
_STATUS = re.compile(r"status code: ((\d{3})[\w ]*)")
_CODE = re.compile(r"<Code>(\w+)</Code>")
_PASSING = ("408", "409", "429", "RequestTimeout")


def explained(place: object, error: BaseException) -> RecrawlError | None:
    """What to raise in place of a library's error, if it came from a bucket."""
    text = str(error)
    if isinstance(error, RecrawlError) or not (_OF_A_BUCKET.search(text) or "obstore" in str(type(error))):
        return None
    if not (status := _STATUS.search(text)):
        cause = text.partition("\n")[0].rpartition(" - ")[2]
        return TransientError(f"{place}: no answer from the bucket ({cause})")
    code = _CODE.findall(text)[:1]
    if code == ["NoSuchBucket"]:
        return RecrawlError(f"{place}: there is no bucket of that name")
    answer = f"{place}: the bucket answered {', '.join([status[1].strip(), *code])}"
    if status[2].startswith("5") or any(each in _PASSING for each in (status[2], *code)):
        return TransientError(answer)
    return RecrawlError(answer + ("; check the credentials" if status[2] in ("401", "403") else ""))


@contextmanager
def reaching(place: object) -> Iterator[None]:
    """Around requests, or around Polars where it collects what may be in a bucket."""
    try:
        yield
    except Exception as error:
        if told := explained(place, error):
            raise told from None
        raise
