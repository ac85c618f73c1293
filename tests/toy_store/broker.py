"""A message broker, its client and a worker, over lines of JSON.

A line with an `id` is a call, and its reply has that number as `re`. An ACK gets no reply, and a
DELIVER comes unasked. The reply to a NOTE is kept back until after the next one.
"""

import json
import os
import select
import socket
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit


def line(**fields):
    return json.dumps(fields).encode() + b"\n"


class Client:
    def __init__(self, url):
        self.socket = socket.create_connection((urlsplit(url).hostname, urlsplit(url).port))
        self.lines, self.asked, self.inbox = self.socket.makefile("rb"), 0, []

    def send(self, op, *args, **more):
        self.socket.sendall(line(op=op, args=args, **more))

    def ask(self, op, *args):
        self.asked += 1
        self.send(op, *args, id=self.asked)
        return self.asked

    def take(self, wanted):
        while not (found := next(filter(wanted, self.inbox), None)):
            self.inbox.append(json.loads(self.lines.readline()))
        self.inbox.remove(found)
        return found

    def call(self, op, *args):
        number = self.ask(op, *args)
        return self.take(lambda message: message.get("re") == number)["result"]

    def close(self):
        self.lines.close()
        self.socket.close()


def serve(port, file):
    state = json.loads(file.read_text()) if file.exists() else {"queue": [], "done": []}
    listener = socket.create_server(("127.0.0.1", port))
    # By connection: its unread bytes, the replies kept back, and for a consumer the job it holds.
    unread, kept, holding = {}, {}, {}

    def perform(client, op, args):
        if op == "PUBLISH":
            state["queue"] += args
        elif op == "DONE" and args[0] not in state["done"]:
            state["done"] += args
        elif op in ("CONSUME", "ACK"):
            state["queue"] = [job for job in state["queue"] if job != holding.get(client)]
            holding[client] = None
        elif op == "LOAD":
            state.update(*args)
        file.with_suffix(".new").write_text(json.dumps(state))
        file.with_suffix(".new").replace(file)
        return {"DUMP": state, "TIME": time.time()}.get(op, "ok")

    while True:
        for client in select.select([listener, *unread], [], [])[0]:
            if client is listener:
                unread[listener.accept()[0]] = b""
                continue
            try:
                data = client.recv(65536)
            except ConnectionError:
                data = b""
            *messages, unread[client] = (unread[client] + data).split(b"\n")
            for message in map(json.loads, messages):
                reply = line(
                    re=message.get("id"), result=perform(client, message["op"], message["args"])
                )
                if message["op"] == "NOTE":
                    kept[client] = reply
                elif "id" in message:
                    client.sendall(reply + kept.pop(client, b""))
            if not data:
                del unread[client]
                holding.pop(client, None)
                client.close()
        for client in [client for client, job in holding.items() if job is None]:
            for job in [job for job in state["queue"] if job not in holding.values()][:1]:
                holding[client] = job
                client.sendall(line(op="DELIVER", args=[job]))


def work(client, traits):
    client.call("CONSUME")
    while True:
        [job] = client.take(lambda message: message.get("op") == "DELIVER")["args"]
        if "acks-first" in traits:
            client.send("ACK")
        key = "" if "no-key" in traits else f"Idempotency-Key: {job}\r\n"
        with socket.create_connection(
            ("127.0.0.1", urlsplit(os.environ["PROVIDER_URL"]).port)
        ) as call:
            call.sendall(
                f"POST /charges?order={job} HTTP/1.1\r\nHost: localhost\r\n{key}\r\n".encode()
            )
            call.recv(65536)
        note = client.ask("NOTE", job)
        client.call("DONE", job)
        client.take(lambda message, note=note: message.get("re") == note)
        if "acks-first" not in traits:
            client.send("ACK")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--version"]:
            print("toy 1.0")
        case ["serve", port, folder]:
            serve(int(port), Path(folder, "state.json"))
        case ["enqueue", job]:
            Client(os.environ["TOY_URL"]).call("PUBLISH", job)
        case ["work"]:
            work(Client(os.environ["TOY_URL"]), os.environ["TRAITS"].split())
