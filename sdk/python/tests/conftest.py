import os
import re
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress

import pytest

# Only a failing test waits this long.
PATIENCE = 60


def eventually(done: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not done():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Server:
    def __init__(self, *flags: str) -> None:
        command = [os.environ["SDK_SERVER"], "serve", "--ephemeral", "--listen", "127.0.0.1:0", *flags]
        command += ["--policies", os.environ["SDK_POLICIES"]]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert self.process.stderr
        self.address = next(match[0] for line in self.process.stderr if (match := re.search(r"127\.0\.0\.1:\d+", line)))

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


@pytest.fixture
def start_server() -> Iterator[Callable[..., Server]]:
    with ExitStack() as stack:

        def start(*flags: str) -> Server:
            server = Server(*flags)
            stack.callback(server.kill)
            return server

        yield start


@pytest.fixture
def server(start_server: Callable[..., Server]) -> Server:
    return start_server()


class Proxy:
    """Stands before a server, keeps what clients write, and can lose a reply or refuse connections."""

    def __init__(self, server: Server) -> None:
        self.writes: list[bytes] = []
        self.loses_reply_to = b"nothing"
        self.refuses = self.refuses_after_loss = False
        self._port = int(server.address.partition(":")[2])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def count(self, command: bytes) -> int:
        return b"".join(self.writes).count(command)

    def _accept(self) -> None:
        while True:
            threading.Thread(target=self._relay, args=[self._listener.accept()[0]], daemon=True).start()

    def _relay(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._port)) as server:
            losing = threading.Event()
            threading.Thread(target=self._reply, args=[server, client, losing], daemon=True).start()
            while (data := client.recv(1 << 20)) and not self.refuses:
                self.writes.append(data)
                if self.loses_reply_to in data:
                    self.loses_reply_to = b"nothing"
                    losing.set()
                    self.refuses = self.refuses_after_loss
                server.sendall(data)

    def _reply(self, server: socket.socket, client: socket.socket, losing: threading.Event) -> None:
        with suppress(OSError):
            while (data := server.recv(1 << 20)) and not losing.is_set():
                client.sendall(data)
            client.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def proxy(server: Server) -> Proxy:
    return Proxy(server)
