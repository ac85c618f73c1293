"""The least relay that puts a Tunnel in front of a provider's port."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from crashsweep.provider.tunnel import Tunnel


@contextmanager
def proxy(authority, address):
    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            client, tunnel = self.request, Tunnel(authority)
            with socket.create_connection(address) as server, suppress(OSError):
                while not tunnel.closed:
                    ready = select.select([client, server], [], [])[0][0]
                    if not (data := ready.recv(2**16)):
                        return
                    if ready is server:
                        client.sendall(tunnel.send(data))
                    else:
                        plain, answer = tunnel.receive(data)
                        client.sendall(answer)
                        server.sendall(plain)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield "http://{}:{}".format(*relay.server_address)
        finally:
            relay.shutdown()
