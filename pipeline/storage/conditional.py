"""A small file that is replaced only if nobody else has written it since it was read.

That takes S3's conditional writes, which pyarrow lacks, so boto3. Without them, a write is a plain one.
"""

from importlib.util import find_spec
from typing import Any
from urllib.parse import parse_qsl, unquote

from .addresses import Address
from .folder import Folder, s3_endpoint

LOST_THE_RACE = (409, 412)


class ConditionalFile:
    def __init__(self, folder: Folder, name: str) -> None:
        self.folder, self.name = folder, name
        address = Address.parse((folder / name).uri)
        self._bucket, _, self._key = address.place.partition("/")
        self._client = _s3_client(address) if address.scheme == "s3://" and find_spec("boto3") else None
        self._seen: bytes | None = None

    def read(self) -> str:
        """Empty if there is no file."""
        self._seen = self.folder.read(self.name) if self.folder.exists(self.name) else None
        return (self._seen or b"").decode(errors="replace")

    def replace(self, content: str) -> None:
        """Reading the file afterwards shows whose write stands."""
        if not (self._client and self._replace_if_unchanged(self._client, content.encode())):
            self.folder.write(self.name, content.encode())

    def _replace_if_unchanged(self, client: Any, content: bytes) -> bool:
        """Whether the server decided the matter."""
        from botocore.exceptions import BotoCoreError, ClientError

        place = {"Bucket": self._bucket, "Key": self._key}
        try:
            if self._seen is None:
                client.put_object(**place, Body=content, IfNoneMatch="*")
            elif (stored := client.get_object(**place))["Body"].read() == self._seen:
                client.put_object(**place, Body=content, IfMatch=stored["ETag"])
        except ClientError as error:
            return error.response["ResponseMetadata"]["HTTPStatusCode"] in LOST_THE_RACE
        except BotoCoreError:
            return False
        return True


def _s3_client(address: Address) -> Any:
    import boto3
    from botocore.config import Config

    options, endpoint = dict(parse_qsl(address.query)), s3_endpoint()
    if override := options.get("endpoint_override"):
        endpoint = override if "://" in override else f"{options.get('scheme', 'https')}://{override}"
    key, _, secret = map(unquote, address.credentials.partition(":"))
    session = boto3.Session(key or None, secret or None, region_name=options.get("region"))
    config = Config(connect_timeout=5, retries={"total_max_attempts": 2})
    return session.client("s3", endpoint_url=endpoint, config=config)
