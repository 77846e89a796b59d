"""The options for connecting to a bucket.

They always say which credentials to use, or none. Otherwise a library would ask a cloud's metadata service.
"""

import os
from functools import cache
from pathlib import Path
from typing import Any
from urllib.request import getproxies

from recrawl.errors import RecrawlError, TransientError

ROLE = "RECRAWL_USE_ROLE"
_GOOGLE = ("GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_KEY", "GOOGLE_APPLICATION_CREDENTIALS")
_EVERY_HOST = "*,0.0.0.0/0,::/0"
_AZURE = (
    ("AZURE_STORAGE_ACCOUNT_KEY",),
    ("AZURE_STORAGE_SAS_KEY",),
    ("AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_CLIENT_SECRET"),
    ("AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE"),
)


def storage_options(scheme: str = "s3") -> dict[str, str]:
    """For obstore, and for Polars, which must also be given `credential_provider=None`."""
    return {"s3": _aws, "gs": _google, "az": _azure}[scheme]()


def _wants_role() -> bool:
    return os.environ.get(ROLE, "").strip().lower() in ("1", "true", "yes")


def _aws() -> dict[str, str]:
    """The options for S3. With no keys, requests are unsigned. Call it again to renew keys that expire."""
    from botocore.exceptions import BotoCoreError, ClientError, EndpointConnectionError, HTTPClientError

    env = os.environ.get
    if bool(env("AWS_ACCESS_KEY_ID")) != bool(env("AWS_SECRET_ACCESS_KEY")):
        raise RecrawlError("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither for a public bucket")
    try:
        profile, credentials = _aws_session(_wants_role(), *(item for item in os.environ.items() if "AWS_" in item[0]))
        keys = credentials and credentials.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        kind = TransientError if isinstance(error, EndpointConnectionError | HTTPClientError) else RecrawlError
        raise kind(f"no AWS credentials: {error}") from None
    endpoint = env("AWS_ENDPOINT_URL_S3") or env("AWS_ENDPOINT_URL") or profile.get("endpoint_url", "")
    if endpoint and not endpoint.startswith(("http://", "https://")):
        raise RecrawlError(f"the S3 endpoint {endpoint} should begin with http:// or https://")
    options = {
        "aws_region": env("AWS_REGION") or env("AWS_DEFAULT_REGION") or profile.get("region", "us-east-1"),
        "aws_access_key_id": keys and keys.access_key,
        "aws_secret_access_key": keys and keys.secret_key,
        "aws_session_token": keys and keys.token,
        "aws_skip_signature": not keys and "true",
        "aws_endpoint_url": endpoint.rstrip("/"),
        "aws_allow_http": endpoint.startswith("http://") and "true",
    }
    if bundle := env("AWS_CA_BUNDLE") or profile.get("ca_bundle"):
        options |= _trusting(bundle)
    return {name: value for name, value in options.items() if value}


def _trusting(bundle: str) -> dict[str, str]:
    """The options that trust a CA bundle.

    Polars has no option for a server's CA. Its option for a proxy's CA covers servers too, once any proxy is named.
    """
    try:
        certificates = Path(bundle).expanduser().read_text("utf-8", "replace")
    except OSError as error:
        raise RecrawlError(f"the CA bundle {bundle} cannot be read: {error.strerror}") from None
    proxies = getproxies()
    if proxy := proxies.get("https") or proxies.get("all"):
        return {"proxy_ca_certificate": certificates, "proxy_url": proxy, "proxy_excludes": proxies.get("no", "")}
    return {"proxy_ca_certificate": certificates, "proxy_url": "http://unused.invalid", "proxy_excludes": _EVERY_HOST}


@cache
def _aws_session(role: bool, *_environment: tuple[str, str]) -> tuple[dict[str, str], Any]:
    from botocore.session import Session

    session = Session()
    if not role:
        session.get_component("credential_provider").remove("iam-role")
    profile = session.get_scoped_config()
    if name := profile.get("services"):
        services = session.full_config.get("services", {}).get(name)
        if not services or not isinstance(services.get("s3", {}), dict):
            raise RecrawlError(f"the AWS profile names [services {name}], which is missing or wrongly indented")
        profile = profile | services.get("s3", {})
    return profile, session.get_credentials()


def _google() -> dict[str, str]:
    given = {name.lower(): value for name in _GOOGLE if (value := os.environ.get(name))}
    if not given and (login := Path.home() / ".config/gcloud/application_default_credentials.json").is_file():
        given = {"google_application_credentials": str(login)}
    if not given and not _wants_role():
        raise RecrawlError(f"gs:// needs GOOGLE_APPLICATION_CREDENTIALS, or {ROLE}=1 for the machine's own account")
    return given


def _azure() -> dict[str, str]:
    names = next((names for names in _AZURE if all(map(os.environ.get, names))), ())
    if not os.environ.get("AZURE_STORAGE_ACCOUNT_NAME") or not (names or _wants_role()):
        raise RecrawlError(
            "az:// needs AZURE_STORAGE_ACCOUNT_NAME, with AZURE_STORAGE_ACCOUNT_KEY, AZURE_STORAGE_SAS_KEY,"
            f" a service principal, or {ROLE}=1 for the machine's own identity"
        )
    return {name.lower(): os.environ[name] for name in ("AZURE_STORAGE_ACCOUNT_NAME", *names)}
