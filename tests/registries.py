"""Two tiny packages, `first` and `second`, in each package manager's format, behind the user's proxy."""

import base64
import contextlib
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from real_clis import loopback_only

URL = "http://registry.test"
DEBIANS_MAVEN = Path("/usr/share/maven-repo")


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


def packages(name):
    """By path."""
    about = f"{name}-1.0.dist-info"
    files = {
        f"{name}.py": "",
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    wheel = zipped(
        files | {f"{about}/RECORD": "".join(f"{path},,\n" for path in (*files, f"{about}/RECORD"))}
    )
    wheel_name = f"{name}-1.0-py3-none-any.whl"
    link = f"{wheel_name}#sha256={hashlib.sha256(wheel).hexdigest()}"
    manifest = {"name": name, "version": "1.0.0"}
    tarball = tarred({"package/package.json": json.dumps(manifest), "package/index.js": ""})
    integrity = f"sha512-{base64.b64encode(hashlib.sha512(tarball).digest()).decode()}"
    version = manifest | {"dist": {"tarball": f"{URL}/npm/{name}.tgz", "integrity": integrity}}
    module, go_mod = f"example.test/{name}", f"module example.test/{name}\n"
    crate_manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = tarred({f"{name}-1.0.0/Cargo.toml": crate_manifest, f"{name}-1.0.0/src/lib.rs": ""})
    entry = {
        "name": name,
        "vers": "1.0.0",
        "deps": [],
        "features": {},
        "cksum": hashlib.sha256(crate).hexdigest(),
    }
    return {
        f"/simple/{name}/": f'<a href="{link}">{wheel_name}</a>',
        f"/simple/{name}/{wheel_name}": wheel,
        f"/npm/{name}": json.dumps(
            {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        ),
        f"/npm/{name}.tgz": tarball,
        f"/go/{module}/@v/list": "v1.0.0",
        f"/go/{module}/@v/v1.0.0.info": '{"Version": "v1.0.0"}',
        f"/go/{module}/@v/v1.0.0.mod": go_mod,
        f"/go/{module}/@v/v1.0.0.zip": zipped(
            {f"{module}@v1.0.0/go.mod": go_mod, f"{module}@v1.0.0/a.go": f"package {name}"}
        ),
        "/cargo/config.json": json.dumps({"dl": f"{URL}/cargo/crates"}),
        f"/cargo/{name[:2]}/{name[2:4]}/{name}": json.dumps(entry),
        f"/cargo/crates/{name}/1.0.0/download": crate,
    }


class Registry(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()

    def do_GET(self):
        path = urlsplit(self.path).path
        content = self.server.files.get(path)
        if path.startswith("/maven/") and (file := DEBIANS_MAVEN / path.removeprefix("/maven/")).is_file():
            content = file.read_bytes()
        body = content.encode() if isinstance(content, str) else content or b""
        self.send_response(404 if content is None else 200)
        self.send_header("Content-Type", "text/html" if path.endswith("/") else "application/octet-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def registry():
    """Gives the port of a proxy that answers for URL itself, on a network with no way out."""
    with loopback_only(), ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.files = packages("first") | packages("second")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_port
        server.shutdown()
