"""A TCP relay that can delay a request, or lose the reply to one which did arrive."""
import contextlib
import select
import socket
import threading


class Relay:
    def __init__(self, target_port, marker, host="127.0.0.1", family=socket.AF_INET):
        self.target_port = target_port
        self.marker = marker
        self.to_lose = 0  # replies to requests that hold the marker
        self.meanwhile = []  # functions, each run before one such request goes on
        self.listener = socket.create_server((host, 0), family=family)
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self.carry, args=[client], daemon=True).start()

    def carry(self, client):
        marked = False
        with contextlib.suppress(OSError), client, \
                socket.create_connection(("127.0.0.1", self.target_port)) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(65536)
                if not data:
                    return
                if source is client:
                    marked = self.marker in data
                    if marked and self.meanwhile:
                        self.meanwhile.pop()()
                elif marked and self.to_lose > 0:
                    self.to_lose -= 1
                    return
                (server if source is client else client).sendall(data)

    def destroy(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
