"""S3 by its keys as they are. obstore takes a key for a path, so it can neither list nor read one such as `a//b`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from recrawl.errors import RecrawlError, TransientError
from recrawl.storage import faults
from recrawl.storage.credentials import storage_options

ODD_KEY = re.compile(r"^/|//|(?:^|/)\.\.?(?:/|$)|[\x00-\x1f\x7f]")


def head(bucket: str, key: str) -> dict[str, Any]:
    with _request(bucket, key) as client:
        about = client.head_object(Bucket=bucket, Key=key)
    return {"size": about["ContentLength"], "last_modified": about["LastModified"], "e_tag": about["ETag"]}


def read(bucket: str, key: str, start: int, end: int, tag: str) -> Any:
    with _request(bucket, key) as client:
        return client.get_object(Bucket=bucket, Key=key, Range=f"bytes={start}-{end - 1}", IfMatch=tag)["Body"].read()


def objects(bucket: str, prefix: str, at_once: int = 1000) -> Iterator[dict[str, Any]]:
    """The objects whose keys start with the prefix, in order."""
    with _request(bucket, prefix) as client:
        for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix, MaxKeys=at_once):
            for each in page.get("Contents", ()):
                yield {"path": each["Key"], "size": each["Size"], "last_modified": each["LastModified"]}


def lacks(bucket: str, key: str) -> bool:
    """Whether a listing shows that there is no such object. Under a grant of `home/*`, only `home/` may be listed."""
    for prefix in (key, f"{key}/"):
        try:
            return next(objects(bucket, prefix, 1), {}).get("path") != key
        except TransientError:
            raise
        except RecrawlError:
            continue
    return False


@contextmanager
def _request(bucket: str, key: str) -> Iterator[Any]:
    from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError

    place = f"s3://{bucket}/{key}"
    try:
        yield _client(faults.RETRIES, **storage_options())
    except ClientError as error:
        status, code = error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"].get("Code", "")
        if status == 404:
            raise FileNotFoundError(code) from None
        if status == 412:
            raise TransientError(f"{place} was replaced while it was being read") from None
        raise faults.answered(place, str(status), "" if code.isdigit() else code) from None
    except BotoCoreError as error:
        raise faults.failed(place, str(error), may_pass=not isinstance(error, ParamValidationError)) from None


@lru_cache(maxsize=4)
def _client(retries: int, **options: str) -> Any:
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.session import Session

    keys = {name: options.get(name) for name in ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")}
    config = Config(
        signature_version="s3v4" if any(keys.values()) else UNSIGNED,
        retries={"mode": "standard", "max_attempts": retries},
        defaults_mode="legacy",  # a profile's "auto" would ask the metadata service
    )
    endpoint = options.get("aws_endpoint_url")
    return Session().create_client("s3", options["aws_region"], endpoint_url=endpoint, config=config, **keys)
