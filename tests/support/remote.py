"""Real HTTP, SFTP and S3 servers on loopback.

Import the fixtures into a folder's conftest.py: `web`, `other_web`, `sftp`, `s3` with `s3_server`,
and `no_waiting`. `minio`, with `minio_server`, is like `s3`: see `extra_servers.py`.
"""

import asyncio
import json
import logging
import os
import secrets
import tempfile
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest

from clearwell.connectors.remote import retrying
from support.databases import _once, _serving, free_port
from support.environments import CondaPrograms

MINIO = CondaPrograms("minio", "minio-server")
_S3_USER, _S3_SECRET = "testing", "testing-secret"


@pytest.fixture
def no_waiting(monkeypatch):
    """Retries follow each other at once, unless the server asks for a wait."""
    monkeypatch.setattr(retrying, "FIRST_WAIT", 0.001)


@dataclass
class Reply:
    """An answer. A dict or list is sent as JSON. `length` is the Content-Length to claim, or False
    for none; `hang` holds the connection open, in silence, after the body."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    length: object = None
    hang: bool = False


DROP = Reply()
"""Closes the connection without a word."""


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: bytes
    target: str


class Web:
    """Serves what it is told to, and keeps each request in `requests`."""

    def __init__(self, port, scheme="http"):
        self.url = f"{scheme}://127.0.0.1:{port}"
        self.requests = []
        self.routes = {}
        self.stopping = threading.Event()

    def serve(self, path, *replies):
        """Answer `path` with each reply in turn, then with the last again, and give its URL.

        A reply is a `Reply`, a body, or a function from the `Request` to either. The path `*`
        takes all that no other does.
        """
        self.routes[path] = list(replies)
        return self.url + path

    def reply_to(self, request):
        self.requests.append(request)
        replies = self.routes.get(request.path) or self.routes.get("*") or [Reply(status=404)]
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        reply = reply(request) if callable(reply) else reply
        return reply if isinstance(reply, Reply) else Reply(reply)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, web = urlsplit(self.path), self.server.web
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        reply = web.reply_to(Request(self.command, url.path, query, self.headers, sent, self.path))
        if reply is DROP:
            return
        body, headers = reply.body, dict(reply.headers)
        if isinstance(body, dict | list):
            body, headers = json.dumps(body), {"Content-Type": "application/json", **headers}
        body = body.encode() if isinstance(body, str) else body
        if reply.length is not False:
            headers["Content-Length"] = reply.length or len(body)
        with suppress(ConnectionError):  # the client may have given up
            self.send_response(reply.status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)
        if reply.hang:
            web.stopping.wait()

    do_HEAD = do_POST = do_PUT = do_GET  # noqa: N815

    def log_message(self, *arguments):
        pass


@contextmanager
def web_server(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.web = Web(server.server_port, "https" if tls else "http")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.web
        finally:
            server.web.stopping.set()
            server.shutdown()


@pytest.fixture
def web():
    with web_server() as server:
        yield server


@pytest.fixture
def other_web():
    with web_server() as server:
        yield server


class Sftp:
    """Serves the folder `root` to the user `ann`, by `password` or `key_file`.

    `known_hosts` holds its host key. Its next `drops` reads end the connection.
    """

    password = "pass/w0rd@1"

    def __init__(self, folder):
        self.root = folder / "root"
        self.known_hosts = folder / "known_hosts"
        self.key_file = folder / "id_ed25519"
        self.access = {"known_hosts": self.known_hosts}
        self.root.mkdir()
        self.drops = self.logins = self.port = 0

    def url(self, path, login="ann:pass%2Fw0rd%401"):
        return f"sftp://{login}@127.0.0.1:{self.port}/{path}"

    def show_certificate(self, certificate):
        """Have the server offer this certificate of its `host_key`, as well as the key."""
        self.server.update(server_host_keys=[(self.host_key, certificate)])

    def put(self, path, content):
        """Write a file on the server, and give its URL."""
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content.encode() if isinstance(content, str) else content)
        return self.url(path)


async def _listen(sftp):
    import asyncssh

    host_key, user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    user_key.write_private_key(sftp.key_file)
    sftp.host_key, sftp.authority = host_key, asyncssh.generate_private_key("ssh-ed25519")

    class Logins(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            sftp.logins += 1
            return (username, password) == ("ann", sftp.password)

    class Files(asyncssh.SFTPServer):
        def __init__(self, channel):
            super().__init__(channel, chroot=bytes(sftp.root))

        def read(self, file, offset, size):
            if sftp.drops and offset:
                sftp.drops -= 1
                self.connection.abort()
            return super().read(file, offset, size)

    server = await asyncssh.listen(
        "127.0.0.1",
        0,
        server_factory=Logins,
        server_host_keys=[host_key],
        authorized_client_keys=asyncssh.import_authorized_keys(
            user_key.export_public_key().decode()
        ),
        sftp_factory=Files,
        gss_host=None,
    )
    sftp.port, sftp.server = server.get_port(), server
    sftp.known_hosts.write_text(f"[127.0.0.1]:{sftp.port} {host_key.export_public_key().decode()}")
    return server


@pytest.fixture
def sftp(tmp_path_factory, monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    served = Sftp(tmp_path_factory.mktemp("sftp"))
    monkeypatch.setenv("HOME", str(served.root.parent))
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(_listen(served))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield served

    async def stop():
        server.close()
        await asyncio.sleep(0.02)

    asyncio.run_coroutine_threadsafe(stop(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


class Bucket:
    """A new bucket. AWS's variables point at its server, for child processes too."""

    def __init__(self, endpoint):
        import boto3

        self.endpoint = endpoint
        self.name = f"bucket-{secrets.token_hex(4)}"
        self.client = boto3.client("s3", endpoint_url=endpoint)
        self.client.create_bucket(Bucket=self.name)

    def url(self, key):
        return f"s3://{self.name}/{key}"

    def put(self, key, content):
        """Write an object, and give its URL."""
        self.client.put_object(Bucket=self.name, Key=key, Body=content)
        return self.url(key)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def keys(self):
        listed = self.client.list_objects_v2(Bucket=self.name)
        return [entry["Key"] for entry in listed.get("Contents", ())]


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@contextmanager
def run_minio(host="127.0.0.1"):
    MINIO.require()
    address = f"{host}:{free_port()}"
    settings = {"MINIO_ROOT_USER": _S3_USER, "MINIO_ROOT_PASSWORD": _S3_SECRET}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}

    def connect():
        return httpx.get(f"http://{address}/minio/health/cluster").raise_for_status()

    with tempfile.TemporaryDirectory(prefix="clearwell-minio-") as name:
        command = [*MINIO.command("minio"), "server", "--address", address, "objects"]
        environment = {**os.environ, **settings, "HOME": name}
        with _serving(command, connect, Path(name, "log"), cwd=name, env=environment):
            yield f"http://{address}"


@pytest.fixture(scope="session")
def minio_server(request):
    return _once(request, "minio", run_minio)


@pytest.fixture
def s3(s3_server, monkeypatch, tmp_path):
    return new_bucket(s3_server, monkeypatch, tmp_path)


@pytest.fixture
def minio(minio_server, monkeypatch, tmp_path):
    return new_bucket(minio_server, monkeypatch, tmp_path)


def new_bucket(endpoint, monkeypatch, tmp_path):
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": _S3_USER,
        "AWS_SECRET_ACCESS_KEY": _S3_SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "no-aws-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "no-aws-credentials"),
    }.items():
        monkeypatch.setenv(name, value)
    return Bucket(endpoint)
