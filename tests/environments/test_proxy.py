"""A run's network. Every server here is the test's own, on a network that has no way out."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from jobs import Elsewhere, needs_sandbox
from real_clis import loopback_only

from loopscore.environments.access import Access
from loopscore.environments.proxy import Proxy

FETCH = "python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())'"
CONNECT = "python3 -c 'import sys, socket; socket.create_connection((sys.argv[1], int(sys.argv[2])))'"


class Echo(BaseHTTPRequestHandler):
    """Stands in for a site, and for the user's proxy."""

    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Proxy-Authorization"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"served")

    do_CONNECT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with loopback_only(), ThreadingHTTPServer(("127.0.0.1", 0), Echo) as opened:
        opened.asked, opened.address = [], f"127.0.0.1:{opened.server_port}"
        threading.Thread(target=opened.serve_forever, args=(0.02,), daemon=True).start()
        yield opened
        opened.shutdown()


def ask(tmp_path, access, request, env=()):
    """Through a Unix socket, as a container would."""
    proxy = Proxy(access, dict(env))
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as client:
        listener.bind(f"\0{tmp_path.name}")
        listener.listen()
        with proxy.serving({listener: None}):
            client.connect(listener.getsockname())
            client.sendall(f"{request} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
            with contextlib.closing(http.client.HTTPResponse(client)) as reply:
                reply.begin()
                return reply.status, sorted(proxy.reached), sorted(proxy.refused)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "127.1", "0.0.0.0", "[::ffff:127.0.0.1]"])
def test_an_open_network_leaves_out_this_machine_however_it_is_spelt(tmp_path, server, host):
    status, reached, refused = ask(tmp_path, Access(), f"GET http://{host}:{server.server_port}/")
    assert (status, reached, len(refused), server.asked) == (403, [], 1, [])


def test_a_listed_port_of_this_machine_is_reached_and_no_other(tmp_path, server):
    access = Access(network="closed", hosts=(server.address,))
    assert ask(tmp_path, access, f"GET http://{server.address}/a?b") == (200, [server.address], [])
    assert server.asked == [("/a?b", None)]
    assert ask(tmp_path, Access(hosts=("127.0.0.1:1",)), f"CONNECT {server.address}")[0] == 403


@pytest.mark.parametrize(
    ("host", "allowed"),
    [("api.model.test", True), ("mcp.test", True), ("model.test.other.test", False), ("site.test", False)],
)
def test_a_closed_network_passes_what_is_named_to_the_users_proxy(tmp_path, server, host, allowed):
    access = Access(network="closed", hosts=("*.model.test",), urls=("https://mcp.test",))
    found = ask(tmp_path, access, f"CONNECT {host}:443", {"https_proxy": f"http://a:b%40@{server.address}"})
    assert found == ((200, [host], []) if allowed else (403, [], [host]))
    assert server.asked == ([(f"{host}:443", "Basic YTpiQA==")] if allowed else [])


def run_once(project, query, check="true", code=0, options=(), **keys):
    project.benchmark(query, check, options={"runCount": 1, **dict(options)}, **keys)
    project.run(code=code)
    return project.summary["runs"][0]


@needs_sandbox
def test_closed_binds_the_agent_but_not_its_check_and_hosts_are_recorded(project, server):
    project.env["HTTP_PROXY"] = f"http://{server.address}"
    direct = f"{CONNECT} 127.0.0.1 {server.server_port} && touch bypassed"
    query = f"{FETCH} http://listed.test/; {FETCH} http://site.test/; {direct}; true"
    task = {"name": "t", "network": "closed", "hosts": ["listed.test"]}
    run = run_once(project, query, f"test ! -e bypassed && {FETCH} http://site.test/check", tasks=[task])
    assert (run["passed"], run["hosts"]) == (True, {"reached": ["listed.test"], "refused": ["site.test"]})
    assert [path for path, _ in server.asked] == ["http://listed.test/", "http://site.test/check"]
    assert "refused site.test; options.hosts" in json.dumps(project.summary["notes"])


@needs_sandbox
@pytest.mark.parametrize("key", ["hosts", "network"])
def test_a_check_that_needs_a_local_service_is_an_error_until_it_is_let_through(project, server, key):
    check, listed = f"{FETCH} http://localhost:{server.server_port}/", f"localhost:{server.server_port}"
    run = run_once(project, "true", check, code=1)
    assert run["status"] == "error" and f'add "{listed}" to options.hosts' in run["message"]
    run = run_once(project, "true", check, options={key: [listed] if key == "hosts" else "host"})
    assert (run["passed"], project.starts()) == (True, 1)


@needs_sandbox
def test_a_listed_name_or_address_carries_plain_tcp_and_this_machines_own_is_otherwise_refused(tmp_path):
    if os.getuid():
        pytest.skip("only root can give the test a network of its own")
    project = Elsewhere(tmp_path)
    hosts = project.write("../hosts", "10.9.8.7 db.test\n")
    project.wrapper += ["--ro-bind", hosts, "/etc/hosts"]
    with loopback_only():
        assert len(socket.if_nameindex()) == 1
        subprocess.run(["ip", "address", "replace", "10.9.8.7", "dev", "lo"], check=True)
        with socket.create_server(("10.9.8.7", 543)):
            query = (
                f"{CONNECT} db.test 543 && {CONNECT} 10.9.8.7 543 && ! {FETCH} http://db.test:8 && touch ok"
            )
            run = run_once(project, query, "test -e ok", options={"hosts": ["db.test:543", "10.9.8.7:543"]})
    assert run["passed"]
    assert run["hosts"] == {"reached": ["10.9.8.7:543", "db.test:543"], "refused": ["db.test:8"]}


@needs_sandbox
def test_a_url_in_the_agent_block_is_reached_without_being_listed(project, server):
    agent = {"env": {"SERVICE": f"http://{server.address}/v1"}}
    run = run_once(
        project, f'{FETCH} "$SERVICE" > out', "grep served out", 0, {"network": "closed"}, agent=agent
    )
    assert (run["passed"], run["hosts"]["reached"]) == (True, [server.address])


@needs_sandbox
def test_runs_serve_the_same_port_at_once_and_one_after_another(project):
    serve = """python3 - <<'END'
import os, socket, time
listener = socket.socket()  # without SO_REUSEADDR, so an earlier run's closed connection would be in the way
listener.bind(("127.0.0.1", 3000)), listener.listen()
client = socket.create_connection(("127.0.0.1", 3000))
listener.accept()[0].close(), client.close()
with open(os.environ["STARTS"] + "/serving", "a") as log: print(file=log)
while os.path.getsize(log.name) < 2: time.sleep(0.02)
open("out.txt", "w")
END"""
    project.benchmark(serve, options={"runCount": 4, "parallel": 2, "timeout": 100})
    project.run()
    assert project.column("passed") == [True] * 4


@pytest.mark.parametrize("host", ["https://a.test", "a.test:99999", "a b", "a.test/path"])
def test_what_is_not_a_host_is_refused_before_any_run(project, host):
    project.benchmark(options={"hosts": [host]})
    assert project.run(code=2) == 0
    assert "b.bench.yaml:" in project.output and "is not a host" in project.output
