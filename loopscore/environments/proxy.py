"""A run's way out of its own network: an HTTP proxy and plain TCP relays, on any listening sockets."""

import base64
import contextlib
import fnmatch
import ipaddress
import os
import re
import select
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from loopscore.environments.access import Access

PROXY_PORT = 61128  # above the ports that the kernel hands out
CONNECT_SECONDS = 30
LONGEST_HEAD = CHUNK = 65536
LOOPBACK = "localhost,127.0.0.1,::1,0.0.0.0"
URL = re.compile(r"""\b[a-z][a-z0-9+]*://(?:[^\s/@"']*@)?(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?""", re.I)
WEB_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}
PORTS = WEB_PORTS | {"postgres": 5432, "postgresql": 5432, "mysql": 3306, "redis": 6379, "mongodb": 27017}


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @staticmethod
    def of(url: str) -> "Address | None":
        if ":" not in url:  # neither a scheme nor a port
            return None
        with contextlib.suppress(ValueError):
            parts = urlsplit(url if "://" in url else f"//{url}")
            if parts.hostname and (port := parts.port or PORTS.get(parts.scheme)):
                return Address(parts.hostname.rstrip("."), port)
        return None

    @property
    def is_loopback(self) -> bool:
        if ip := ip_of(self.host):
            return ip.is_loopback or ip.is_unspecified
        return self.host == "localhost" or self.host.endswith(".localhost")


class Loopback:
    """What listens in a run's own network. `relays` are None where it has this machine's."""

    def __init__(self, relays: Sequence[Address] | None) -> None:
        named = sorted({host for host, _ in relays or () if host != "localhost" and not ip_of(host)})
        self.names = {host: f"127.0.2.{number}" for number, host in enumerate(named, 1)}
        inside = {"localhost": "127.0.0.1", "0.0.0.0": "127.0.0.1", **self.names}
        # Where each address leads. The proxy's leads to None.
        self.targets: dict[tuple[str, int], Address | None] = {
            (inside.get(each.host, each.host), each.port): each for each in relays or ()
        }
        if relays is not None:
            self.targets["127.0.0.1", PROXY_PORT] = None


class Refused(Exception):
    pass


def ip_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(ip, "ipv4_mapped", None) or ip


def proxy_variables(port: int) -> dict[str, str]:
    """What sets up the usual toolchains for a proxy on the run's own loopback."""
    url = f"http://127.0.0.1:{port}"
    usual = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": LOOPBACK}
    java = " ".join(f"-D{kind}.proxyHost=127.0.0.1 -D{kind}.proxyPort={port}" for kind in ("http", "https"))
    return {
        **usual,
        **{name.lower(): value for name, value in usual.items()},
        "NODE_USE_ENV_PROXY": "1",
        "YARN_HTTP_PROXY": url,
        "YARN_HTTPS_PROXY": url,
        "GRADLE_OPTS": java,
        "MAVEN_OPTS": f"{java} -Daether.connector.http.useSystemProperties=true",
    }


def relayed(access: Access) -> list[Address]:
    """What is reached without the proxy. A URL of a port that nothing serves here means the run's own."""
    listed = [address for address in map(Address.of, access.hosts) if address]
    for url in access.urls:
        if address := Address.of(url):
            is_web = url.partition(":")[0].lower() in WEB_PORTS
            if address.port in served_ports() if address.is_loopback else not is_web:
                listed.append(address)
    return sorted(set(listed))


def served_ports() -> set[int]:
    """The TCP ports that some program of this machine listens on."""
    tables = (Path("/proc/thread-self/net", name) for name in ("tcp", "tcp6"))
    text = "".join(table.read_text() for table in tables if table.exists())
    return {int(port, 16) for port in re.findall(r":([\dA-F]{4}) 0+:0000 0A ", text)}


class Proxy:
    """For one command. `env` has the user's own proxy, if there is one."""

    def __init__(self, access: Access, env: Mapping[str, str]) -> None:
        self._access, self._env = access, env
        self.reached: set[str] = set()
        self.refused: set[str] = set()
        self._connections: set[socket.socket] = set()

    @contextlib.contextmanager
    def serving(self, listeners: Mapping[socket.socket, Address | None]) -> Iterator[None]:
        """Each listener, TCP or Unix, leads to its address. One that has none speaks the proxy's protocol."""
        ended, end = os.pipe()
        thread = threading.Thread(target=self._accept, args=(listeners, ended), daemon=True)
        thread.start()
        try:
            yield
        finally:
            os.close(end)
            thread.join()
            os.close(ended)
            self.disconnect()

    def disconnect(self) -> None:
        for connection in self._connections.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self, listeners: Mapping[socket.socket, Address | None], ended: int) -> None:
        poller, by_number = select.poll(), {each.fileno(): each for each in listeners}
        for number in (ended, *by_number):
            poller.register(number, select.POLLIN)
        while ended not in (ready := dict(poller.poll())):
            for listener in map(by_number.__getitem__, ready):
                with contextlib.suppress(OSError):
                    client = listener.accept()[0]
                    threading.Thread(
                        target=self.serve, args=(client, listeners[listener]), daemon=True
                    ).start()

    def serve(self, client: socket.socket, address: Address | None) -> None:
        with contextlib.suppress(OSError, ValueError), self._tracked(client):
            server = self._direct(address, is_listed=True) if address else self._answer(client)
            with self._tracked(server):
                back = threading.Thread(target=_pump, args=(server, client), daemon=True)
                back.start()
                _pump(client, server)
                back.join()

    @contextlib.contextmanager
    def _tracked(self, connection: socket.socket) -> Iterator[None]:
        self._connections.add(connection)
        with connection:
            connection.settimeout(None)
            if connection.family != socket.AF_UNIX:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                yield
            finally:
                self._connections.discard(connection)

    def _answer(self, client: socket.socket) -> socket.socket:
        """Read a request, and return the connection that the rest of it goes to."""
        received = b""
        while b"\r\n\r\n" not in received:
            if len(received) > LONGEST_HEAD or not (more := client.recv(CHUNK)):
                raise ValueError("not a request")
            received += more
        head, _, body = received.partition(b"\r\n\r\n")
        first, *headers = head.decode("latin-1").split("\r\n")
        method, target, version = first.split(" ")
        if not (address := Address.of(target)):
            raise ValueError("not a request to a proxy")
        is_tunnel = method == "CONNECT"
        upstream = self._upstream(address, "https" if is_tunnel else "http")
        try:
            server = self._connect(address, upstream)
        except Refused:
            self.refused.add(_name(address))
            client.sendall(_reply("403 Forbidden", f"{address} cannot be reached from here."))
            raise ValueError("refused") from None
        except OSError as error:
            client.sendall(_reply("502 Bad Gateway", f"{address}: {error}"))
            raise
        if is_tunnel and not upstream:
            client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            server.sendall(body)
            return server
        headers = [line for line in headers if not line.lower().startswith("proxy-")]
        if not (is_tunnel or any(line.lower().startswith("upgrade:") for line in headers)):
            # The client's next request may be for another host.
            headers = [line for line in headers if not line.lower().startswith("connection:")]
            headers.append("Connection: close")
        if not upstream:
            target = "/" + target.partition("://")[2].partition("/")[2]
        elif upstream.username:
            login = unquote(f"{upstream.username}:{upstream.password or ''}")
            headers.append(f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}")
        lines = (f"{method} {target} {version}", *headers, "", "")
        server.sendall("\r\n".join(lines).encode("latin-1") + body)
        return server

    def _connect(self, address: Address, upstream: SplitResult | None) -> socket.socket:
        is_listed = _is_among(address, (*self._access.hosts, *self._access.urls))
        if self._access.network == "closed" and not (is_listed or _is_among(address, self._access.of_task)):
            raise Refused
        if not upstream:
            return self._direct(address, is_listed)
        if not is_listed and ip_of(address.host) and _is_this_machine(address.host):
            raise Refused
        if upstream.scheme not in ("http", "https"):
            raise OSError(f"a {upstream.scheme} proxy needs network: host")
        port = upstream.port or WEB_PORTS[upstream.scheme]
        server = socket.create_connection((upstream.hostname, port), CONNECT_SECONDS)
        self.reached.add(_name(address))
        if upstream.scheme == "http":
            return server
        import ssl

        trust = ssl.create_default_context(cafile=self._env.get("SSL_CERT_FILE"))
        return trust.wrap_socket(server, server_hostname=upstream.hostname)

    def _direct(self, address: Address, is_listed: bool) -> socket.socket:
        ips = [str(found[4][0]) for found in socket.getaddrinfo(*address, type=socket.SOCK_STREAM)]
        if not is_listed and any(map(_is_this_machine, ips)):
            raise Refused
        for ip in ips:  # those that were looked at: the name could resolve to others the next time
            try:
                server = socket.create_connection((ip, address.port), CONNECT_SECONDS)
            except OSError as error:
                failure = error
            else:
                self.reached.add(_name(address))
                return server
        raise failure

    def _upstream(self, address: Address, scheme: str) -> SplitResult | None:
        def setting(name: str) -> str:
            return self._env.get(f"{name}_proxy") or self._env.get(f"{name.upper()}_PROXY", "")

        url = setting(scheme) or setting("all")
        if not url or address.is_loopback or _is_exempt(address, setting("no")):
            return None
        return urlsplit(url if "://" in url else f"http://{url}")


def _is_among(address: Address, named: Sequence[str]) -> bool:
    """Each is a glob, a host:port or a URL."""
    return any(
        address == Address.of(each) or fnmatch.fnmatchcase(address.host, each.lower()) for each in named
    )


def _is_exempt(address: Address, no_proxy: str) -> bool:
    for entry in filter(None, re.split(r"[\s,]+", no_proxy.lower())):
        domain = entry.lstrip("*.")
        if entry == "*" or domain in (address.host, str(address)) or address.host.endswith(f".{domain}"):
            return True
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(address.host) in ipaddress.ip_network(entry, strict=False):
                return True
    return False


def _is_this_machine(host: str) -> bool:
    """A link-local address counts: a cloud machine's own credentials are served at one."""
    ip = ip_of(host)
    if ip is None or ip.is_loopback or ip.is_unspecified or ip.is_link_local:
        return True
    try:
        with socket.socket(
            socket.AF_INET if ip.version == 4 else socket.AF_INET6, socket.SOCK_DGRAM
        ) as probe:
            probe.connect((str(ip), 9))  # sends nothing; it only picks the address that it would send from
            return ip_of(probe.getsockname()[0]) == ip
    except OSError:
        return False


def _name(address: Address) -> str:
    """As `hosts` would list it."""
    is_usual = address.port in WEB_PORTS.values() and not address.is_loopback
    return address.host if is_usual else str(address)


def _reply(status: str, text: str) -> bytes:
    body = f"{text}\n".encode()
    return f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body


def _pump(source: socket.socket, target: socket.socket) -> None:
    try:
        while data := source.recv(CHUNK):
            target.sendall(data)
        socket.socket.shutdown(target, socket.SHUT_WR)  # TLS's own would drop the other direction's cipher
    except OSError:
        for each in (source, target):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)
