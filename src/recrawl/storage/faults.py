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
_NO_ANSWER = re.compile("HTTP error(?!: builder)|sending request|response body|timed out|InternalError|SlowDown")
# Faults that last, and whose own words do not say what to do.
_CAUSES = {
    "InvalidCertificate|invalid peer certificate|CERTIFICATE_VERIFY_FAILED": (
        "the server's certificate is not trusted; for S3, name its authority's file in AWS_CA_BUNDLE"
    ),
    "redirect without LOCATION": "the bucket is in another region: set AWS_REGION",
    "GCS error: Unable to decode service account file: unknown variant": (
        "workload identity federation and impersonation files cannot be used: give a service account's key,"
        " or unset GOOGLE_APPLICATION_CREDENTIALS and set RECRAWL_USE_ROLE=1 for the machine's own account"
    ),
    "GCS error: .*(?:Content-Length Header missing|non-partial response)": (
        "an object with Content-Encoding: gzip cannot be read from GCS; it can be once you run"
        " `gcloud storage objects update --clear-content-encoding` on it"
    ),
}


def explained(place: object, error: BaseException) -> RecrawlError | None:
    """What to raise in place of a library's error, if it came from a bucket."""
    text = str(error)
    if isinstance(error, RecrawlError) or not (_OF_A_BUCKET.search(text) or "obstore" in str(type(error))):
        return None
    if status := _STATUS.search(text):
        return answered(place, status[1].strip(), *_CODE.findall(text)[:1])
    return failed(place, text, may_pass=bool(_NO_ANSWER.search(text)))


def answered(place: object, status: str, code: str = "") -> RecrawlError:
    """The error for an HTTP status such as `503 Service Unavailable`, and the error code in the response's body."""
    if code == "NoSuchBucket":
        return RecrawlError(f"{place}: there is no bucket of that name")
    number, answer = status[:3], f"{place}: the bucket answered {status}, {code}".removesuffix(", ")
    if (number.startswith("5") and number != "501") or number in _PASSING or code in _PASSING:
        return TransientError(answer)
    return RecrawlError(answer + ("; check the credentials" if number in ("401", "403") else ""))


def failed(place: object, text: str, may_pass: bool) -> RecrawlError:
    """The error for a request that got no HTTP status."""
    if known := next((cause for pattern, cause in _CAUSES.items() if re.search(pattern, text)), None):
        return RecrawlError(f"{place}: {known}")
    cause = text.partition("\n")[0].rpartition(" - ")[2]
    if may_pass:
        return TransientError(f"{place}: no answer from the bucket ({cause})")
    return RecrawlError(f"{place}: {cause}")


@contextmanager
def reaching(place: object) -> Iterator[None]:
    """Turn a library's errors about a bucket into ours. Wrap requests in it, and any Polars `collect` on a bucket."""
    try:
        yield
    except Exception as error:
        if told := explained(place, error):
            raise told from None
        raise
