"""An S3 bucket as a mirror. Credentials, region and endpoint are found as by any AWS tool."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import IO, Any

from ambervault.core.errors import AmberError
from ambervault.custody.remotes import Version

try:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError
except ImportError:
    raise AmberError(
        "missing_extra", "S3 needs boto3.", "Install Ambervault's `s3` extra."
    ) from None

_IN_PARTS = 256 << 20
_NO_LOCK = ("ObjectLockConfigurationNotFoundError", "NotImplemented")


class Bucket:
    def __init__(self, url: str, lock_days: int) -> None:
        self._url, self._lock_days = url, lock_days
        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        with self._errors():
            self._client = boto3.client(
                "s3", config=Config(max_pool_connections=32, connect_timeout=10)
            )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError, boto3.exceptions.Boto3Error) as error:
            hint = (
                "Check the bucket, the AWS credentials and AWS_ENDPOINT_URL. It goes on from here."
            )
            raise AmberError("mirror_failed", f"{self._url}: {error}", hint) from None

    @cached_property
    def _retention(self) -> dict[str, Any]:
        """A bucket's own default retention is left to apply."""
        try:
            answer = self._client.get_object_lock_configuration(Bucket=self._bucket)
        except ClientError as error:
            if error.response["Error"]["Code"] in _NO_LOCK:
                return {}
            raise
        lock = answer["ObjectLockConfiguration"]
        if lock.get("ObjectLockEnabled") != "Enabled" or "Rule" in lock or not self._lock_days:
            return {}
        until = datetime.now(UTC) + timedelta(days=self._lock_days)
        return {"ObjectLockMode": "COMPLIANCE", "ObjectLockRetainUntilDate": until}

    def put(self, key: str, source: IO[bytes]) -> str:
        size, bucket, key = source.seek(0, os.SEEK_END), self._bucket, self._prefix + key
        source.seek(0)
        with self._errors():
            if size < _IN_PARTS:
                answer = self._client.put_object(
                    Bucket=bucket, Key=key, Body=source, **self._retention
                )
                return answer.get("VersionId", "")
            self._client.upload_fileobj(source, bucket, key, ExtraArgs=dict(self._retention))
            return self._client.head_object(Bucket=bucket, Key=key).get("VersionId", "")

    def _pages(self, prefix: str, **options: Any) -> Iterator[Any]:
        pages = self._client.get_paginator("list_object_versions")
        with self._errors():
            yield from pages.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix, **options)

    def versions(self, prefix: str, after: str = "") -> Iterator[Version]:
        found = [
            (entry["Key"], entry["LastModified"], -n, entry["VersionId"], entry.get("ETag", ""))
            for page in self._pages(
                prefix, **({"KeyMarker": self._prefix + after} if after else {})
            )
            for n, entry in enumerate((*page.get("DeleteMarkers", ()), *page.get("Versions", ())))
        ]
        for key, _, _, version, tag in sorted(found):
            if (key := key.removeprefix(self._prefix)) > after:
                yield Version(key, version, tag, is_deletion=not tag)

    def get(self, version: Version, target: IO[bytes]) -> None:
        with self._errors():
            where = {
                "Bucket": self._bucket,
                "Key": self._prefix + version.key,
                "VersionId": version.id,
            }
            shutil.copyfileobj(self._client.get_object(**where)["Body"], target)  # type: ignore[arg-type]

    def folders(self, prefix: str) -> list[str]:
        pages = self._pages(prefix, Delimiter="/")
        return [
            p["Prefix"].split("/")[-2] for page in pages for p in page.get("CommonPrefixes", ())
        ]
