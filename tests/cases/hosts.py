"""The two ends of a file transfer over TCP, for the tests that trace from one host to another."""

import socket
import time


def receive(port, name):
    with socket.create_server(("", int(port))) as listener:
        peer, _ = listener.accept()
        with open(name, "wb") as file:
            while data := peer.recv(4096):
                file.write(data)


def send(name, address, port):
    """Sends a file, and retries until the receiver is listening."""
    with open(name, "rb") as file:
        data = file.read()
    while True:
        try:
            with socket.create_connection((address, int(port))) as peer:
                return peer.sendall(data)
        except ConnectionRefusedError:
            time.sleep(0.05)
