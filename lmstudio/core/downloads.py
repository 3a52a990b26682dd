"""Download and install pretrained models from the Hugging Face hub. No other module uses the network."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from lmstudio.core.errors import InputError, translate_os_errors
from lmstudio.core.progress import Progress, create_subrange

# In seconds. The length is the number of consecutive retries.
_RETRY_DELAYS = (1, 2, 4, 8, 16)
_MAX_RETRY_DELAY = 300
_CANCEL_POLL_INTERVAL = 0.1
# A timeout of years, commonly used to mean "no limit", would overflow the socket's timer.
_MAX_TIMEOUT = 3600
_SHA256_HEX_LENGTH = 64


@dataclass(frozen=True)
class HubFile:
    """A file of `size` bytes. `digest` is as the hub publishes it: SHA-256, or a small file's Git blob id."""

    name: str
    size: int
    digest: str


class DownloadError(InputError):
    """A file cannot be downloaded."""


class _TransientError(DownloadError):
    """The request may succeed if it is repeated after at least `retry_after` seconds."""

    def __init__(self, cause: str, retry_after: int = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


def install_directory(target: Path, populate: Callable[[Path], None]) -> None:
    """Create `target` atomically from an empty directory that `populate` fills. A failure leaves nothing."""
    with translate_os_errors(target.parent, "write"):
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent, ignore_cleanup_errors=True) as staging:
            (directory := Path(staging) / "model").mkdir()
            populate(directory)
            # Another process may have installed it meanwhile.
            if not target.is_dir():
                directory.rename(target)


def describe_hub_file(repository: str, revision: str, name: str) -> tuple[HubFile, str] | None:
    """Return the file `name` of `repository` and the commit of `revision`, or None if it has no such file."""
    import httpx2
    from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_url

    try:
        url = hf_hub_url(repository, name, revision=revision)
        timeout = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT)
        metadata = get_hf_file_metadata(url, token=False, timeout=timeout)
    except errors.EntryNotFoundError:
        return None
    except errors.OfflineModeIsEnabled as error:
        raise DownloadError("the environment variable HF_HUB_OFFLINE forbids downloads") from error
    except errors.HfHubHTTPError as error:
        raise DownloadError(
            f"cannot download {repository}: the hub answered HTTP {error.response.status_code}. Check the "
            "name. If the model needs a login, download it yourself and give its directory"
        ) from error
    except (httpx2.RequestError, errors.HFValidationError) as error:
        raise DownloadError(f"cannot download {repository}: {error}") from error
    if not (metadata.size and metadata.etag and metadata.commit_hash):
        raise DownloadError(f"cannot download {name} of {repository}: the hub gave no size, digest or commit")
    return HubFile(name, metadata.size, metadata.etag), metadata.commit_hash


def download_files(
    repository: str, revision: str, files: Sequence[HubFile], output_directory: Path, progress: Progress
) -> None:
    """Download `files` of `repository` at `revision`, and verify the digest of each."""
    from huggingface_hub import hf_hub_url

    total_size, offset = sum(file.size for file in files), 0
    for file in files:
        path, url = output_directory / file.name, hf_hub_url(repository, file.name, revision=revision)
        report = create_subrange(progress, offset / total_size, (offset + file.size) / total_size)
        try:
            with translate_os_errors(path, "write"), path.open("w+b") as output:
                _download_with_retries(url, output, file.size, report)
                _verify_digest(output, file)
        except DownloadError as error:
            raise DownloadError(f"cannot download {file.name} of {repository}: {error}") from error
        offset += file.size


def _download_with_retries(url: str, output: BinaryIO, size: int, progress: Progress) -> None:
    """Retry transient errors with exponential back-off, which restarts whenever the download has advanced."""
    retry_count = max_offset = 0
    while True:
        try:
            return _append_response(url, output, size, progress)
        except _TransientError as error:
            if output.tell() > max_offset:
                retry_count, max_offset = 0, output.tell()
            if retry_count == len(_RETRY_DELAYS):
                raise DownloadError(f"{error}, after {retry_count} retries. Try again later") from error
            delay = max(_RETRY_DELAYS[retry_count], min(error.retry_after, _MAX_RETRY_DELAY))
            deadline = time.monotonic() + delay
            while time.monotonic() < deadline:
                progress(f"Retrying: {error}", output.tell() / size)
                time.sleep(_CANCEL_POLL_INTERVAL)
            retry_count += 1


def _append_response(url: str, output: BinaryIO, size: int, progress: Progress) -> None:
    """Request the bytes that `output` still lacks, and append them.

    The hub client's session supplies the proxy, certificate and offline settings, and sends no token. Its
    own download function is not used: it checks no digest, and its waits cannot be cancelled.
    """
    import httpx2
    from huggingface_hub import constants, errors, get_session

    progress("Downloading", output.tell() / size)
    headers = {"Accept-Encoding": "identity"}
    if output.tell():
        headers["Range"] = f"bytes={output.tell()}-"
    timeout = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT)
    try:
        with get_session().stream("GET", url, headers=headers, timeout=timeout) as response:
            status = response.status_code
            cause = f"{response.url.host} answered HTTP {status} {response.reason_phrase}".strip()
            if status == HTTPStatus.TOO_MANY_REQUESTS or response.is_server_error:
                retry_after = response.headers.get("Retry-After", "")
                raise _TransientError(cause, int(retry_after) if retry_after.isdecimal() else 0)
            if not response.is_success:
                raise DownloadError(cause)
            if status != HTTPStatus.PARTIAL_CONTENT:
                output.seek(0)
                output.truncate()
            for chunk in response.iter_bytes():
                output.write(chunk)
                if output.tell() > size:
                    raise DownloadError(f"{response.url.host} sent more than the expected {size:,} bytes")
                progress("Downloading", output.tell() / size)
    except errors.OfflineModeIsEnabled as error:
        raise DownloadError("the environment variable HF_HUB_OFFLINE forbids downloads") from error
    except (httpx2.ReadTimeout, httpx2.ReadError, httpx2.RemoteProtocolError) as error:
        raise _TransientError(f"the connection was interrupted ({error})") from error
    except httpx2.RequestError as error:
        raise DownloadError(f"the request to {error.request.url.host} failed ({error})") from error


def compute_digest(stream: BinaryIO, is_sha256: bool) -> str:
    """Return the SHA-256 or the Git blob id of the whole of `stream`, and leave it at its end."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    hasher = hashlib.sha256() if is_sha256 else hashlib.sha1(b"blob %d\0" % size)
    while block := stream.read(1 << 20):
        hasher.update(block)
    return hasher.hexdigest()


def _verify_digest(stream: BinaryIO, file: HubFile) -> None:
    digest = compute_digest(stream, len(file.digest) == _SHA256_HEX_LENGTH)
    if digest != file.digest:
        raise DownloadError(
            f"the file is corrupted: its hash is {digest:.12} ({stream.tell():,} bytes), expected "
            f"{file.digest:.12} ({file.size:,} bytes). Try again, or check any proxy or mirror"
        )
