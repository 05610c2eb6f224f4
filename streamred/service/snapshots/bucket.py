"""Snapshot files in an S3-compatible store."""

import os
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import numpy as np
import obstore.store
from obstore.exceptions import BaseError

from streamred.model.arrays import Bytes
from streamred.model.errors import ConfigError, suggestion

OPTIONS = (
    "access_key_id",
    "endpoint",
    "machine_credentials",
    "region",
    "secret_access_key",
    "server_side_encryption",
    "session_token",
    "sse_kms_key_id",
    "virtual_hosted_style_request",
)
_PART_BYTES = 8 << 20  # S3 takes no part under 5 MiB
_PARALLEL_PARTS = 4
_ENDPOINT_VARIABLES = "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"


class Bucket:
    errors: tuple[type[Exception], ...] = (OSError, BaseError)

    def __init__(self, url: str, options: Mapping[str, str]) -> None:
        _check(url, options)
        self.location = url.rstrip("/")
        settings: dict[str, Any] = {k: v for k, v in options.items() if k != "machine_credentials"}
        if "sse_kms_key_id" in options:  # without a kind of encryption, the key would be ignored
            settings.setdefault("server_side_encryption", "aws:kms")
        endpoints = options.get("endpoint"), *map(os.environ.get, _ENDPOINT_VARIABLES)
        try:
            with _hidden(_conflicting_variables(url, options)):
                self._store = obstore.store.S3Store.from_url(
                    url,
                    client_options={"allow_http": next(filter(None, endpoints), "")[:5] == "http:"},
                    retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
                    disable_bulk_delete=True,  # some stores lack that request
                    **settings,
                )
        except (BaseError, ValueError) as error:
            raise ConfigError(f"snapshots: {str(error).splitlines()[0]}") from None

    def probe(self) -> None:
        """Nothing is asked of the store, since an outage must not stop the start."""

    def check(self, name: str) -> None:
        self.folders()
        self.delete(name)  # first, so that nothing is written that could not be deleted
        self.write(name, [])
        self.delete(name)

    def folders(self) -> list[str]:
        prefixes = self._store.list_with_delimiter()["common_prefixes"]
        return [prefix.rpartition("/")[2] for prefix in prefixes]

    def names(self, folder: str) -> list[str]:
        listing = self._store.list_with_delimiter(folder)
        return [entry["path"].rpartition("/")[2] for entry in listing["objects"]]

    def size(self, path: str) -> int:
        return self._store.head(path)["size"]

    def read(self, path: str, start: int, size: int) -> Bytes:
        """In parts, so that the client's time limit holds for any size."""
        data = np.empty(size, np.uint8)

        def fetch(at: int) -> None:
            part = data[at : at + _PART_BYTES]
            body = self._store.get_range(path, start=start + at, length=len(part))
            part[:] = np.frombuffer(memoryview(body), np.uint8)

        with ThreadPoolExecutor(_PARALLEL_PARTS) as readers:
            list(readers.map(fetch, range(0, size, _PART_BYTES)))
        return data

    def write(self, path: str, chunks: list[memoryview]) -> None:
        """The store shows an object only once all of it has arrived."""
        if sum(map(len, chunks)) <= _PART_BYTES:
            self._store.put(path, b"".join(chunks))
            return
        parts = (c[at : at + _PART_BYTES] for c in chunks for at in range(0, len(c), _PART_BYTES))
        self._store.put(
            path, map(bytes, parts), chunk_size=_PART_BYTES, max_concurrency=_PARALLEL_PARTS
        )

    def delete(self, path: str) -> None:
        self._store.delete(path)


def _uses_machine_role(options: Mapping[str, str]) -> bool:
    return options.get("machine_credentials", "").lower() == "true"


def _check(url: str, options: Mapping[str, str]) -> None:
    if not re.fullmatch(r"s3://[\w.-]+(/.*)?", url):
        raise ConfigError("snapshots.path: give a folder, or a URL like s3://bucket/prefix.")
    for key in options:
        if key not in OPTIONS:
            hint = suggestion(key, OPTIONS)
            raise ConfigError(f"snapshots.options.{key}: unknown setting. {hint}")
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/\S*)?", options.get("endpoint", "http://x")):
        raise ConfigError("snapshots.options.endpoint: give a URL like https://host:9000.")
    # Without keys the client would ask the cloud's metadata address for some.
    usable = {name for name in os.environ if os.environ[name]}
    usable -= _conflicting_variables(url, options)
    keys = "access_key_id", "secret_access_key"
    has_keys = all(options.get(key) or f"AWS_{key.upper()}" in usable for key in keys)
    if not has_keys and not _uses_machine_role(options):
        raise ConfigError(
            "snapshots.options: the store needs `access_key_id` and `secret_access_key`. "
            "To use the role of this machine or pod instead, set `machine_credentials: true`."
        )


def _conflicting_variables(url: str, options: Mapping[str, str]) -> set[str]:
    """An option beats the variable of its own name, but these would beat it or spoil it."""
    names = set()
    if "endpoint" in options:
        names |= {"AWS_ENDPOINT_URL_S3", "AWS_S3_EXPRESS"}
        if f"//{url.split('/')[2]}." not in options["endpoint"]:
            names.add("AWS_VIRTUAL_HOSTED_STYLE_REQUEST")  # it would leave the bucket out
    if options.keys() & {"access_key_id", "secret_access_key"} or _uses_machine_role(options):
        names.add("AWS_SKIP_SIGNATURE")
    # A secret and a token belong to one key, and are of no use with another.
    key, other = options.get("access_key_id"), os.environ.get("AWS_ACCESS_KEY_ID")
    if key and key != other and (other or "secret_access_key" in options):
        names |= {"AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_TOKEN"}
    if _uses_machine_role(options) and not options.keys() & {"access_key_id", "secret_access_key"}:
        names |= {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}
    if options.get("server_side_encryption") == "AES256":
        names.add("AWS_SSE_KMS_KEY_ID")
    return names


@contextmanager
def _hidden(variables: set[str]) -> Iterator[None]:
    """The client reads the environment once, when it is made, and cannot be told not to."""
    values = {name: os.environ.pop(name) for name in variables if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(values)
