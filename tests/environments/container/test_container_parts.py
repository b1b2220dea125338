"""The parts of containers that need no engine."""

import contextlib
import os
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopscore.environments.container import dockerfile
from loopscore.environments.container.inside.tunnel import Tunnel, in_background


def echo(connection, label):
    with connection:
        while label != b"stalled" and (chunk := connection.recv(10_000)):
            connection.sendall(chunk)


def test_the_tunnel_carries_each_connection_whole_though_another_is_stalled():
    (down, to_inside), (up, to_outside) = os.pipe(), os.pipe()
    stalled = []

    def on_open(connection, label):
        stalled.append(connection) if label == b"stalled" else echo(connection, label)

    with open(down, "rb") as a, open(to_outside, "wb") as b, open(up, "rb") as c, open(to_inside, "wb") as d:
        inside, outside = Tunnel((a, b), on_open, -1), Tunnel((c, d), on_open, 1)
        threads = [in_background(each.serve) for each in (inside, outside)]

        def connected(tunnel, label, content):
            ours, theirs = socket.socketpair()
            tunnel.open(label, theirs)
            in_background(lambda: (ours.sendall(content), ours.shutdown(socket.SHUT_WR)))
            return ours

        def comes_back(seed):
            chance = random.Random(seed)
            content = chance.randbytes(chance.choice([0, 1, 65_536, 3_000_000]))
            with connected(chance.choice([inside, outside]), b"echo", content) as ours:
                return ours.makefile("rb").read() == content

        ours, theirs = socket.socketpair()
        outside.open(b"stalled", theirs)
        ours.settimeout(0.2)
        with pytest.raises(TimeoutError):
            ours.sendall(bytes(20_000_000))
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(comes_back, range(24)))
        b.close()
        d.close()
        for thread in threads:
            thread.join()
        with contextlib.suppress(ConnectionResetError):
            assert ours.recv(1) == b""


DOCKERFILE = """\
ARG VERSION=3.13
# FROM commented
FROM --platform=linux/amd64 python:${VERSION}-slim AS Build
RUN echo $((1<<n))
copy --chown=1 a.txt \\
    # between
    src/ /app/
COPY ["with space", "/b"]
ADD https://example.invalid/x.tar data/*.csv /d/
RUN <<END
COPY never /read
END
FROM build
COPY --from=build /app /app
COPY --from=example.invalid/tool:1 /tool /bin/
RUN --mount=type=cache,target=/root/.cache true
"""


def test_a_dockerfile_names_its_bases_and_what_it_copies():
    assert dockerfile.bases(DOCKERFILE) == ["python:3.13-slim", "example.invalid/tool:1"]
    assert dockerfile.copied(DOCKERFILE) == ["a.txt", "src", "with space", "data/*.csv"]


@pytest.mark.parametrize("line", ["COPY $FILE /", "COPY ./ /app", "RUN --mount=target=/src make", "ADD / /x"])
def test_the_whole_folder_counts_where_a_dockerfile_does_not_say_more(line):
    assert dockerfile.copied(f"FROM a\n{line}") == ["."]
