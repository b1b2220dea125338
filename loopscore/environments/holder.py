"""A program that sets up the namespaces which it was started in, and holds them until its stdin closes.

It mounts overlays, which bubblewrap 0.9 cannot, and hands out listening sockets of its network.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import socket
import struct
import sys

SIOCSIFADDR = 0x8916


def mount_overlay(lower: str, upper: str, work: str, merged: str) -> bool:
    with open("/proc/self/mounts", errors="surrogateescape") as table:
        if " " + lower.replace(" ", r"\040") + "/" in table.read():
            return False  # what is mounted within it would not show
    # By descriptor, since a path may hold commas and colons.
    low, up, spare = (f"/proc/self/fd/{os.open(path, os.O_PATH)}" for path in (lower, upper, work))
    options = f"lowerdir={low},upperdir={up},workdir={spare},userxattr,volatile"
    return not ctypes.CDLL(None).mount(b"overlay", os.fsencode(merged), b"overlay", 0, options.encode())


def listen(ip: str, port: int, number: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in ip else socket.AF_INET
    listener, packed = socket.socket(family), socket.inet_pton(family, ip)
    if family == socket.AF_INET6 and ip != "::1":
        with contextlib.suppress(FileExistsError):
            fcntl.ioctl(listener, SIOCSIFADDR, struct.pack("16sIi", packed, 128, socket.if_nametoindex("lo")))
    elif family == socket.AF_INET and not ip.startswith("127."):
        alias = f"lo:{number}".encode()
        with contextlib.suppress(FileExistsError):
            fcntl.ioctl(listener, SIOCSIFADDR, struct.pack("16sH2x4s16x", alias, family, packed))
    listener.bind((ip, port))
    listener.listen(socket.SOMAXCONN)
    return listener


def main() -> None:
    overlays, addresses = json.loads(sys.argv[1])
    mounted = [mount_overlay(*overlay) for overlay in overlays]
    listeners = [listen(ip, port, number) for number, (ip, port) in enumerate(addresses)]
    channel = socket.socket(fileno=0)
    socket.send_fds(
        channel, [json.dumps([os.getpid(), mounted]).encode()], [each.fileno() for each in listeners]
    )
    channel.recv(1)
    os._exit(0)


if __name__ == "__main__":
    main()
