"""s3fs, with failures that say what to do and never quote a credential."""

import asyncio
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from typing import Any, cast

from aiohttp import ClientError
from botocore import exceptions
from fsspec.asyn import sync_wrapper
from s3fs import S3FileSystem
from s3fs.core import MANAGED_COPY_THRESHOLD, _error_wrapper
from s3fs.utils import FileExpired

from gamepay_cli.errors import DataError, GamepayError, UsageError

_CREDENTIALS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_UNREACHABLE = (exceptions.ConnectionError, exceptions.HTTPClientError)
# A 409 says that two requests met, not who won, so AWS says to ask again.
_CONFLICTS = ("ConditionalRequestConflict", "OperationAborted")
_CONFLICT_PAUSES = (0.05, 0.2, 0.8, 2.0)
_DELETES_AT_ONCE = 1000
_UPLOAD_PART_BYTES = 32 << 20  # S3 takes up to 10,000 parts, each of at least 5 MiB.


def connect() -> Any:
    """One file system for as long as the environment's AWS settings stay the same."""
    return _connect(frozenset(item for item in os.environ.items() if item[0].startswith("AWS_")))


@cache
def _connect(_environment: frozenset[tuple[str, str]]) -> "_S3":
    return _S3(
        use_listings_cache=False,
        skip_instance_cache=True,
        max_concurrency=1,  # So that one request reads a file, and cannot mix two versions.
        default_block_size=2 << 20,
        config_kwargs={"retries": {"mode": "standard"}, "max_pool_connections": 32},
    )


class _S3(S3FileSystem):  # type: ignore[misc]
    read_timeout = 60

    def split_path(self, path: str) -> tuple[str, str, None]:
        """s3fs would cut a key at `?versionId=`."""
        bucket, key, _ = super().split_path(path.replace("?", "\0"))
        return bucket, key.replace("\0", "?"), None

    def remove_version(self, path: str, tag: str) -> None:
        """Delete an object, unless it is gone or no longer has this ETag."""
        bucket, key, _ = self.split_path(path)
        with suppress(FileExistsError, FileNotFoundError):
            self.call_s3("delete_object", Bucket=bucket, Key=key, IfMatch=tag)

    def objects(self, prefix: str) -> dict[str, dict[str, Any]]:
        """By path, the `ETag` and `Size` of all objects with a prefix, but for folders' marks."""
        bucket, _, key = prefix.partition("/")
        found: dict[str, dict[str, Any]] = {}
        request = {"Bucket": bucket, "Prefix": key}
        while True:
            page = self.call_s3("list_objects_v2", **request)
            found |= {f"{bucket}/{x['Key']}": x for x in page.get("Contents", ())}
            if not page.get("IsTruncated"):
                break
            request["ContinuationToken"] = page["NextContinuationToken"]
        marks = {folder for path in found for folder in _folders_of(path)}
        return {x: y for x, y in found.items() if y["Size"] or x.rstrip("/") not in marks}

    def copy_object(self, source: str, target: str) -> str:
        """Returns the copy's ETag. Only one of over 5 GB takes more than one request."""
        places = (self.split_path(path)[:2] for path in (source, target))
        old, new = (dict(zip(("Bucket", "Key"), place, strict=True)) for place in places)
        try:
            return str(
                self.call_s3("copy_object", CopySource=old, **new)["CopyObjectResult"]["ETag"]
            )
        except DataError:
            if self.size(source) <= MANAGED_COPY_THRESHOLD:
                raise
        self.cp_file(source, target)
        return str(self.info(target)["ETag"])

    def remove_all(self, paths: Sequence[str]) -> None:
        """Delete objects of one bucket: a thousand a request, where the server allows that."""
        for first in range(0, len(paths), _DELETES_AT_ONCE):
            some = paths[first : first + _DELETES_AT_ONCE]
            keys = [{"Key": self.split_path(path)[1]} for path in some]
            request = {"Bucket": self.split_path(some[0])[0], "Delete": {"Objects": keys}}
            with suppress(DataError):
                if not self.call_s3("delete_objects", **request).get("Errors"):
                    continue
            for path in some:
                self.rm_file(path)

    async def _read_tagged(self, path: str) -> tuple[str, bytes]:
        """An object's ETag and its bytes, from one request."""
        bucket, key, _ = self.split_path(path)

        async def read() -> tuple[str, bytes]:
            reply = await self._call_s3("get_object", Bucket=bucket, Key=key)
            with closing(reply["Body"]) as body:
                return reply["ETag"], await body.read()

        with _reading(path):
            return cast(tuple[str, bytes], await _error_wrapper(read, retries=self.retries))

    read_tagged = sync_wrapper(_read_tagged)

    def uploads(self, prefix: str) -> Iterator[dict[str, str]]:
        """Unfinished multipart uploads. Abort each before asking for the next."""
        bucket, key, _ = self.split_path(prefix)
        page = {"IsTruncated": True}
        while page.get("IsTruncated"):
            page = self.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=key)
            found: Any = page.get("Uploads", ())
            yield from (
                {"Bucket": bucket, "Key": x["Key"], "UploadId": x["UploadId"]} for x in found
            )

    async def _retried(self, method: str, *arguments: Any, **request: Any) -> Any:
        for pause in _CONFLICT_PAUSES:
            try:
                return await super()._call_s3(method, *arguments, **request)
            except OSError as failure:
                if _code(failure) not in _CONFLICTS:
                    raise
            await asyncio.sleep(pause)
        return await super()._call_s3(method, *arguments, **request)

    async def _call_s3(self, method: str, *arguments: Any, **request: Any) -> Any:
        """Every request passes here. A missing key stays FileNotFoundError, as s3fs expects."""
        place = f"s3://{request.get('Bucket')}/{request.get('Key', request.get('Prefix', ''))}"
        try:
            return await self._retried(method, *arguments, **request)
        except (exceptions.BotoCoreError, ValueError) as failure:
            raise _unconnected(failure, place) from None
        except OSError as failure:
            code = _code(failure)
            if code == "PreconditionFailed":
                raise FileExistsError(place) from None
            if (code, method) == ("NotImplemented", "delete_object") and request.pop("IfMatch", ""):
                return await self._call_s3(method, *arguments, **request)
            if isinstance(failure, FileNotFoundError) and code != "NoSuchBucket":
                raise FileNotFoundError(2, "No such object", place) from None
            raise _refused(failure, code, place) from None

    call_s3 = sync_wrapper(_call_s3)

    async def _info(self, path: str, *arguments: Any, **options: Any) -> Any:
        """Some tools mark a folder by an empty object of its name, which s3fs takes for a file."""
        details = await super()._info(path, *arguments, **options)
        if _is_empty_file(details) and await self._isdir(path):
            return {**details, "type": "directory"}
        return details

    async def _lsdir(self, *arguments: Any, **options: Any) -> Any:
        """A listing without such marks."""
        entries = await super()._lsdir(*arguments, **options)
        folders = {entry["name"] for entry in entries if entry["type"] == "directory"}
        folders |= {above for entry in entries for above in _folders_of(entry["name"])}
        return [x for x in entries if not (_is_empty_file(x) and x["name"].rstrip("/") in folders)]

    async def _cat_file(self, path: str, *arguments: Any, **options: Any) -> Any:
        with _reading(path):
            return await super()._cat_file(path, *arguments, **options)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        """s3fs's own file lacks parts of a real one, such as `readline(size)`."""
        if mode != "rb":
            return super()._open(path, mode, **options | {"block_size": _UPLOAD_PART_BYTES})
        file = super()._open(path, mode, **options)
        file.cache.fetcher = _reading(path)(file.cache.fetcher)
        return io.BufferedReader(file)


@contextmanager
def _reading(path: str) -> Iterator[None]:
    """An object's bytes arrive after its request has ended, so their failures pass that by."""
    try:
        yield
    except (exceptions.BotoCoreError, ClientError, TimeoutError, FileExpired, FileExistsError):
        raise DataError(
            f"s3://{path.removeprefix('s3://')} broke off or changed while it was being read. "
            "Check the network, and run the command again."
        ) from None


def _code(failure: OSError) -> Any:
    return getattr(failure.__cause__, "response", {}).get("Error", {}).get("Code")


def _is_empty_file(details: dict[str, Any]) -> bool:
    return bool(details["type"] == "file" and not details["size"])


def _folders_of(name: str) -> Iterator[str]:
    while name := name.rpartition("/")[0]:
        yield name


def _unconnected(failure: Exception, place: str) -> GamepayError:
    if isinstance(failure, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
        return UsageError(f"There are no credentials for {place}. Set {_CREDENTIALS}.")
    if isinstance(failure, _UNREACHABLE):
        host = re.match(r"\w+://(?:.*@)?([^/?]*)", failure.kwargs.get("endpoint_url", ""))
        return DataError(
            f"The S3 server{f' at {host[1]}' if host else ''} does not answer for {place}. "
            "Check the network and AWS_ENDPOINT_URL, and run the command again."
        )
    return UsageError(
        f"No request can be made for {place} ({type(failure).__name__}). Check the bucket's name, "
        f"AWS_ENDPOINT_URL, AWS_DEFAULT_REGION, and {_CREDENTIALS}."
    )


def _refused(failure: OSError, code: str | None, place: str) -> DataError:
    """The server's own message is left out, since it may hold an access key."""
    if code == "NoSuchBucket":
        return DataError(f"The bucket of {place} does not exist. Create it, or mend the address.")
    advice = (
        f"Check its permissions, and {_CREDENTIALS}"
        if isinstance(failure, PermissionError)
        else "Run the command again"
    )
    return DataError(f"S3 refused {place} ({code or type(failure).__name__}). {advice}.")
