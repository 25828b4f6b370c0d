"""Google's fake of Pub/Sub, on loopback. Names are in full, as in `projects/p/topics/t`."""

import json
import os
import subprocess
from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request

from services.loopback import fetch_json


@dataclass
class Message:
    """Text is sent as UTF-8, and comes back as bytes."""

    data: bytes | str
    attributes: dict[str, str] = field(default_factory=dict)


class PubSubError(Exception):
    """A call's failure, as in `403 PERMISSION_DENIED: ...`."""


class PubSubFake:
    """`host` is for PUBSUB_EMULATOR_HOST. The project `forbidden` refuses new subscriptions."""

    @staticmethod
    def missing() -> str | None:
        """Why the fake cannot start here, if it cannot."""
        if not os.environ.get("BEAMCELL_PUBSUB_FAKE"):
            return "the Pub/Sub fake is not installed: tests/run builds it, given Go"
        return None

    def __enter__(self) -> Self:
        # It ends when its input closes, so it never outlives this process.
        self._process = subprocess.Popen(
            [os.environ["BEAMCELL_PUBSUB_FAKE"]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self._process.stdout
        self.host: str = self._process.stdout.readline().strip()
        if not self.host:
            raise RuntimeError(f"the Pub/Sub fake exited with status {self._process.wait()}")
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def create_topic(self, name: str) -> None:
        self._call("PUT", f"v1/{name}", {})

    def create_subscription(self, name: str, topic: str, filter: str | None = None) -> None:
        self._call("PUT", f"v1/{name}", {"topic": topic, "filter": filter})

    def publish(self, topic: str, messages: Iterable[Message | bytes | str]) -> None:
        encoded = []
        for item in messages:
            message = item if isinstance(item, Message) else Message(item)
            data = message.data.encode() if isinstance(message.data, str) else message.data
            encoded.append({"data": b64encode(data).decode(), "attributes": message.attributes})
        self._call("POST", f"v1/{topic}:publish", {"messages": encoded})

    def subscriptions(self, project: str) -> list[dict[str, Any]]:
        """The JSON of each, by name. The project is `p` or `projects/p`."""
        path = f"v1/projects/{project.removeprefix('projects/')}/subscriptions"
        return list(self._call("GET", path).get("subscriptions", []))

    def pull(self, subscription: str) -> list[Message]:
        """Takes and acknowledges every message that no client holds, in the order published."""
        path, messages = f"v1/{subscription}", []
        request = {"maxMessages": 1000, "returnImmediately": True}
        while received := self._call("POST", f"{path}:pull", request).get("receivedMessages"):
            self._call("POST", f"{path}:acknowledge", {"ackIds": [it["ackId"] for it in received]})
            messages += [it["message"] for it in received]
        # The fake delivers in any order, but numbers its messages m0, m1, ...
        messages.sort(key=lambda it: int(it["messageId"][1:]))
        return [Message(b64decode(it.get("data", "")), it.get("attributes", {})) for it in messages]

    def acknowledged(self, topic: str = "") -> list[bytes]:
        """The data that any subscription acknowledged, of one topic or all, as published."""
        listed = self._call("GET", f"acknowledged?{urlencode({'topic': topic})}")
        return [b64decode(data) for data in listed]

    def _call(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = Request(f"http://{self.host}/{path}", data, headers, method=method)
        try:
            return fetch_json(request)
        except HTTPError as failure:
            error = json.load(failure)["error"]
            raise PubSubError("{code} {status}: {message}".format(**error)) from None
