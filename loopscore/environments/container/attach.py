"""A program that stands in for a command in a container: it has that one's input, output and exit code."""

import json
import signal
import socket
import sys

KILLED = 128 + signal.SIGKILL
GONE = "the container has gone"


def attach(address: str) -> int:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    connection.sendall(json.dumps(sys.stdin.buffer.read().decode("latin-1")).encode() + b"\n")
    signal.signal(signal.SIGTERM, lambda *_: connection.sendall(b"stop\n"))
    for line in connection.makefile("rb"):
        match json.loads(line):
            case {"error": problem}:
                sys.exit(f"the container: {problem}")
            case ["exit", code]:
                return int(code)
            case [stream, text]:
                file = sys.stdout.buffer if stream == "out" else sys.stderr.buffer
                file.write(text.encode("latin-1"))
                file.flush()
    print(GONE, file=sys.stderr)
    return KILLED


if __name__ == "__main__":
    sys.exit(attach(sys.argv[1]))
