"""A stand-in for the Hugging Face hub, on the loopback address, that can break off."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytest.importorskip("huggingface_hub")

COMMIT = "a" * 40
FILES = {
    "config.json": b"{}",
    "vocab.json": b'{"a": 1}',
    "merges.txt": b"a b\n" * 100,
    "model.safetensors": b"w" * 5000,
}
PROGRAM = """
import sys, time
from nextact import InputError
from nextact.utils.pretrained import folder_of
time.sleep = lambda seconds: None  # Between the library's retries.
try:
    print(folder_of("mock/model"))
except InputError as error:
    sys.exit(f"error: {error}")
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.partition("?")[0].rpartition("/")[2]
        if "/tree/" in self.path:
            listed = [
                {"type": "file", "path": n, "size": len(c), "oid": oid(c)} for n, c in FILES.items()
            ]
            body = json.dumps(listed).encode()
        elif name in FILES:
            body = FILES[name]
        else:
            siblings = [{"rfilename": n} for n in FILES]
            body = json.dumps({"id": "mock/model", "sha": COMMIT, "siblings": siblings}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{oid(body)}"')
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET" and name != self.server.cut:
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def oid(content):
    return hashlib.sha1(content).hexdigest()


@pytest.mark.slow
@pytest.mark.parametrize("cut", ["model.safetensors", "merges.txt"])
def test_a_cut_download_gives_one_error_and_the_next_run_works(tmp_path, cut):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        kept = {k: v for k, v in os.environ.items() if "proxy" not in k.lower() and "HF_" not in k}
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        runs = []
        for server.cut in (cut, None):
            command = [sys.executable, "-c", PROGRAM]
            env = kept | hub | {"HF_HUB_DISABLE_TELEMETRY": "1"}
            runs.append(
                subprocess.run(command, env=env, capture_output=True, text=True, check=False)
            )
        server.shutdown()
    assert "error: The download of mock/model" in runs[0].stderr
    assert "Traceback" not in runs[0].stderr
    folder = tmp_path / runs[1].stdout.strip()
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == FILES
