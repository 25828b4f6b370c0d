"""Ports for the servers that tests start, and HTTP to those servers."""

import json
import socket
from contextlib import ExitStack
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener


def free_ports(count: int) -> list[int]:
    """All are held at once, so no two are the same."""
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [it.getsockname()[1] for it in sockets]


def fetch_json(request: Request | str) -> Any:
    """Goes through no proxy, whatever the environment says."""
    with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
        return json.load(response)
