"""Downloads from a hub that the tests run on the loopback interface."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import pytest

from lmstudio.core import downloads
from lmstudio.core.downloads import DownloadError, HubFile, download_files
from lmstudio.core.errors import Cancelled
from lmstudio.core.progress import ignore_progress

CONTENT = b"hello world\n"
FILE = HubFile("weights", len(CONTENT), hashlib.sha256(CONTENT).hexdigest())


class HubHandler(BaseHTTPRequestHandler):
    """Responds with the next item of `server.script`: a status, a body or "interrupt"; then with CONTENT."""

    def do_GET(self):
        self.server.requests.append(self.headers)
        action = self.server.script.pop(0) if self.server.script else None
        if isinstance(action, int):
            self.send_response(action)
            self.send_header("Retry-After", self.server.retry_after)
            self.end_headers()
            return
        offset = int(self.headers.get("Range", "bytes=0-")[6:-1]) if action in (None, "interrupt") else 0
        body = action if isinstance(action, bytes) else CONTENT[offset:]
        self.send_response(206 if offset else 200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[:1] if action == "interrupt" else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.script, server.requests, server.retry_after = [], [], "0"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        url = f"http://127.0.0.1:{server.server_port}/weights"
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *arguments, **options: url)
        monkeypatch.setattr(downloads, "_RETRY_DELAYS", (0,) * 5)
        with httpx2.Client(trust_env=False) as client:
            monkeypatch.setattr("huggingface_hub.get_session", lambda: client)
            yield server
        server.shutdown()
        thread.join()


def download_file(directory, file=FILE, progress=ignore_progress):
    download_files("owner/model", "revision", [file], directory, progress)
    return (directory / file.name).read_bytes()


@pytest.mark.parametrize("script", [[429, 500, 502, 503, 504], ["interrupt"] * 8, ["interrupt", CONTENT]])
def test_transient_errors_are_retried(hub, tmp_path, script):
    hub.script = list(script)
    assert download_file(tmp_path) == CONTENT and not hub.script


def test_interrupted_transfer_resumes(hub, tmp_path):
    hub.script = ["interrupt", 503]
    download_file(tmp_path)
    assert [headers["Range"] for headers in hub.requests] == [None, "bytes=1-", "bytes=1-"]


@pytest.mark.parametrize(
    ("action", "cause", "request_count"),
    [
        (429, "HTTP 429 Too Many Requests, after 5 retries", 6),
        (503, "HTTP 503 Service Unavailable, after 5 retries", 6),
        (403, "HTTP 403 Forbidden", 1),
        (404, "HTTP 404 Not Found", 1),
        (b"hello w0rld\n", "file is corrupted", 1),
        (b"hello", r"file is corrupted.*\(5 bytes\)", 1),
        (b"<html>Sign in to the network</html>", "more than the expected 12 bytes", 1),
    ],
)
def test_failure_names_its_cause(hub, tmp_path, action, cause, request_count):
    hub.script = [action] * 10
    with pytest.raises(DownloadError, match=f"cannot download weights of owner/model: .*{cause}"):
        download_file(tmp_path)
    assert len(hub.requests) == request_count


def test_connection_error_is_named_and_not_retried(tmp_path, monkeypatch):
    def reject(request):
        raise httpx2.ConnectError("certificate verify failed")

    client = httpx2.Client(transport=httpx2.MockTransport(reject))
    monkeypatch.setattr("huggingface_hub.get_session", lambda: client)
    with pytest.raises(DownloadError, match=r"failed \(certificate verify failed\)$"):
        download_file(tmp_path)


def test_git_blob_id_is_verified(hub, tmp_path):
    # As `git hash-object` prints it.
    assert (
        download_file(tmp_path, HubFile("weights", 12, "3b18e512dba79e4c8300dd08aeb37f8e728b8dad")) == CONTENT
    )


def test_retry_after_delay_is_applied_and_cancellable(hub, tmp_path):
    def cancel_wait(stage, fraction=None, partial=None):
        if stage.startswith("Retrying"):
            raise Cancelled

    hub.script, hub.retry_after = [429], "120"
    with pytest.raises(Cancelled):
        download_file(tmp_path, progress=cancel_wait)
    assert len(hub.requests) == 1


def test_timeout_of_years_does_not_overflow(hub, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DOWNLOAD_TIMEOUT", 10**12)
    assert download_file(tmp_path) == CONTENT
