"""Many connections over one pair of pipes: a container's stdin and stdout, which every engine carries."""

import contextlib
import itertools
import queue
import socket
import struct
import threading
from collections.abc import Callable
from typing import IO

HEAD = struct.Struct("!BiI")  # kind, channel, size
OPEN, DATA, TAKEN, BROKEN = range(4)
CHUNK, LARGEST = 65536, 20_000_000
WINDOW = 16  # chunks under way for one connection, so that a slow reader holds up no other


def in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


class Channel:
    def __init__(self) -> None:
        self.arrived: queue.SimpleQueue[bytes] = queue.SimpleQueue()  # an empty chunk is the end
        self.room = threading.Semaphore(WINDOW)
        self.is_broken = False

    def give_up(self) -> None:
        self.is_broken = True
        self.room.release()


class Tunnel:
    """Each end has one. `on_open` gets the connections that the other end opens, each with its label."""

    def __init__(
        self, pipes: tuple[IO[bytes], IO[bytes]], on_open: Callable[[socket.socket, bytes], None], sign: int
    ) -> None:
        (self._reader, self._writer), self._on_open = pipes, on_open
        self._numbers = itertools.count(sign, sign)  # one end counts up, and the other down
        self._channels: dict[int, Channel] = {}
        self._writing = threading.Lock()
        self.has_ended = False

    def open(self, label: bytes, connection: socket.socket) -> None:
        number = next(self._numbers)
        self._channels[number] = channel = Channel()
        self._send(OPEN, number, label)
        if self.has_ended:
            channel.arrived.put(b"")
        in_background(self._carry, number, connection)

    def serve(self) -> None:
        """Until the other end has gone."""
        while len(head := self._reader.read(HEAD.size)) == HEAD.size:
            kind, number, size = HEAD.unpack(head)
            if size > LARGEST:
                break
            self._receive(kind, number, self._reader.read(size))
        self.has_ended = True
        for channel in list(self._channels.values()):
            channel.give_up()
            channel.arrived.put(b"")

    def _receive(self, kind: int, number: int, content: bytes) -> None:
        if kind == OPEN:
            self._channels[number] = Channel()
            ours, theirs = socket.socketpair()
            in_background(self._carry, number, ours)
            in_background(self._on_open, theirs, content)
        elif channel := self._channels.get(number):
            if kind == DATA:
                channel.arrived.put(content)
            elif kind == TAKEN:
                channel.room.release()
            else:
                channel.give_up()

    def _carry(self, number: int, connection: socket.socket) -> None:
        channel = self._channels[number]
        with connection:
            delivering = in_background(self._deliver, number, channel, connection)
            with contextlib.suppress(OSError):
                while (chunk := connection.recv(CHUNK)) and channel.room.acquire() and not channel.is_broken:
                    self._send(DATA, number, chunk)
            self._send(DATA, number)
            delivering.join()
        del self._channels[number]

    def _deliver(self, number: int, channel: Channel, connection: socket.socket) -> None:
        try:
            while chunk := channel.arrived.get():
                connection.sendall(chunk)
                self._send(TAKEN, number)
            connection.shutdown(socket.SHUT_WR)
        except OSError:
            self._send(BROKEN, number)

    def _send(self, kind: int, number: int, content: bytes = b"") -> None:
        with self._writing, contextlib.suppress(OSError, ValueError):  # `serve` notices that it has ended
            self._writer.write(HEAD.pack(kind, number, len(content)) + content)
            self._writer.flush()
