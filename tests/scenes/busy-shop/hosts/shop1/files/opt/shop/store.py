"""A small Redis client with a pool of connections that all threads share."""

import queue
import socket
import time
from io import BufferedRWPair

_idle: queue.SimpleQueue[BufferedRWPair] = queue.SimpleQueue()


def _connect() -> BufferedRWPair:
    while True:
        try:
            return socket.create_connection(("127.0.0.1", 6379)).makefile("rwb")
        except ConnectionRefusedError:
            time.sleep(0.2)


def _reply(stream: BufferedRWPair) -> str:
    """Reads one reply. Of an array, it returns only the last item."""
    line = stream.readline().decode().strip()
    kind, value = line[0], line[1:]
    if value == "-1":
        return ""
    if kind == "*":
        return [_reply(stream) for _ in range(int(value))][-1]
    return stream.read(int(value) + 2)[:-2].decode() if kind == "$" else value


def redis(*words: str) -> str:
    try:
        stream = _idle.get_nowait()
    except queue.Empty:
        stream = _connect()
    items = "".join(f"${len(word.encode())}\r\n{word}\r\n" for word in words)
    stream.write(f"*{len(words)}\r\n{items}".encode())
    stream.flush()
    reply = _reply(stream)
    _idle.put(stream)
    return reply
