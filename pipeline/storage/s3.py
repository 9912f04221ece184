"""The S3 requests that pyarrow cannot make safely, through boto3.

pyarrow completes an upload even when an exception ends it, has no conditional writes, and reads a file in two
requests, between which it may be replaced. Failures are raised as `OSError`, in the words that `is_outage` knows.
"""

import io
import os
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

import pyarrow as pa

from .addresses import Address

PART_BYTES = 2**24  # An upload has at most 10,000 parts.
LOST_THE_RACE = (404, 409, 412)
NOT_IMPLEMENTED = 501

_clients: dict[tuple[str | None, ...], Any] = {}


class NoConditionalWrites(Exception):
    """The server refuses a write's condition, or ignores it."""


class Stored(NamedTuple):
    content: bytes
    tag: str  # The ETag.


class _Refusal(OSError):
    def __init__(self, response: dict[str, Any]) -> None:
        self.status = response["ResponseMetadata"]["HTTPStatusCode"]
        reasons = filter(None, map(response["Error"].get, ("Code", "Message")))
        super().__init__(f"HTTP status {self.status} ({': '.join(reasons)})")


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


class S3Object:
    """It appears whole or not at all."""

    def __init__(self, uri: str, region: str) -> None:
        self._address, self._region = Address.parse(uri), region
        self._bucket, _, self._key = (self._address.place + self._address.member).partition("/")

    def read(self) -> Stored | None:
        try:
            with self._client() as client:
                answer = client.get_object(Bucket=self._bucket, Key=self._key)
                return Stored(answer["Body"].read(), answer["ETag"])
        except _Refusal as refusal:
            if refusal.status != 404:
                raise
        return None

    def write(self, blocks: Iterable[bytes | pa.Buffer]) -> None:
        from boto3.s3.transfer import TransferConfig, create_transfer_manager

        config = TransferConfig(PART_BYTES, multipart_chunksize=PART_BYTES, preferred_transfer_client="classic")
        # The stream is closed first. Otherwise an upload that is interrupted would still read it to its end.
        with (
            self._client() as client,
            create_transfer_manager(client, config) as manager,
            io.BufferedReader(_BlockStream(blocks)) as stream,
        ):
            manager.upload(stream, self._bucket, self._key).result()

    def write_if_unchanged(self, content: bytes, seen: Stored | None) -> bool:
        """False if another writer came first."""
        condition = {"IfMatch": seen.tag} if seen else {"IfNoneMatch": "*"}
        try:
            with self._client() as client:
                client.put_object(Bucket=self._bucket, Key=self._key, Body=content, **condition)
        except _Refusal as refusal:
            if refusal.status == NOT_IMPLEMENTED:
                raise NoConditionalWrites from refusal
            if refusal.status not in LOST_THE_RACE or "NoSuchBucket" in str(refusal):
                raise
            return False
        return True

    @contextmanager
    def _client(self) -> Iterator[Any]:
        from botocore import exceptions

        try:
            yield _client_for(self._address, self._region)
        except exceptions.ClientError as error:
            raise _Refusal(error.response) from error
        except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
            raise OSError(f"NETWORK_CONNECTION ({error})") from error
        except exceptions.BotoCoreError as error:
            raise OSError(str(error)) from error


def _client_for(address: Address, region: str) -> Any:
    """With the server, the credentials and the certificates that pyarrow takes for this address."""
    import boto3
    import botocore.config

    options, endpoint = dict(parse_qsl(address.query)), s3_endpoint()
    if override := options.get("endpoint_override"):
        endpoint = override if "://" in override else f"{options.get('scheme', 'https')}://{override}"
    identity = (endpoint, region, address.credentials)
    if identity in _clients:
        return _clients[identity]
    key, _, secret = map(unquote, address.credentials.partition(":"))
    session = boto3.Session(key or None, secret or None, region_name=region or None)
    is_anonymous = session.get_credentials() is None
    config = botocore.config.Config(
        signature_version=botocore.UNSIGNED if is_anonymous else None,
        connect_timeout=5,
        retries={"total_max_attempts": 2},
        request_checksum_calculation="when_required",  # Many servers other than AWS's refuse the newer checksums.
    )
    certificates = os.environ.get("AWS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile
    client = session.client("s3", endpoint_url=endpoint, verify=certificates, config=config)
    if not is_anonymous:  # A machine's role may have failed to answer just this once.
        _clients[identity] = client
    return client


class _BlockStream(io.RawIOBase):
    def __init__(self, blocks: Iterable[bytes | pa.Buffer]) -> None:
        self._blocks = (memoryview(block).cast("B") for block in blocks if len(block))
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._rest or next(self._blocks, self._rest)
        size = min(len(buffer), len(block))
        buffer[:size], self._rest = block[:size], block[size:]
        return size
