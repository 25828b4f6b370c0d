"""Talks to a kernel through Jupyter's own client, with a deadline on every wait."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from html import unescape
from pathlib import Path
from typing import Any

from jupyter_client.manager import KernelManager

Message = dict[str, Any]
ANSI = re.compile(r"\x1b\[[0-9;]*m")


@dataclass
class Table:
    caption: str
    names: list[str]
    types: list[str]
    rows: list[list[str]]
    stale: str | None

    @classmethod
    def from_html(cls, html: str) -> "Table":
        def texts(tag: str, within: str) -> list[str]:
            found = re.findall(rf"<{tag}(?: [^>]*)?>(.*?)</{tag}>", within, re.S)
            return [unescape(re.sub(r"<small.*</small>|<[^>]+>", "", it)) for it in found]

        body = html.split("<tbody>")[1]
        warning = re.search(r"<b>STALE:</b> (.*?)</div>", html, re.S)
        return cls(
            caption=texts("p", html)[0],
            names=texts("th", html),
            types=texts("small", html),
            rows=[texts("td", row) for row in body.split("</tr>")[:-1]],
            stale=unescape(warning[1]) if warning else None,
        )

    @property
    def pairs(self) -> dict[str, str]:
        return {key: value for key, value in self.rows}

    @property
    def values(self) -> list[str]:
        return [value for (value,) in self.rows]


@dataclass
class Reply:
    """All that one cell gave."""

    content: Message
    messages: list[Message] = field(default_factory=list)
    seconds: float = 0.0

    def _contents(self, *kinds: str) -> list[Message]:
        return [it["content"] for it in self.messages if it["msg_type"] in kinds]

    def _stream(self, name: str) -> str:
        return "".join(it["text"] for it in self._contents("stream") if it["name"] == name)

    @property
    def stdout(self) -> str:
        return self._stream("stdout")

    @property
    def stderr(self) -> str:
        return self._stream("stderr")

    @property
    def error(self) -> str:
        lines = [line for it in self._contents("error") for line in it["traceback"]]
        return ANSI.sub("", "\n".join(lines))

    @property
    def result(self) -> str | None:
        results = self._contents("execute_result")
        return results[0]["data"]["text/plain"] if results else None

    @property
    def displays(self) -> list[dict[str, str]]:
        """As they stand in the end. Of those that were updated in place, only tables count."""
        shown: dict[object, dict[str, str]] = {}
        for it in self._contents("display_data", "execute_result", "update_display_data"):
            shown[it.get("transient", {}).get("display_id") or len(shown)] = it["data"]
        return [
            data
            for key, data in shown.items()
            if isinstance(key, int) or "<table" in data.get("text/html", "")
        ]

    @property
    def tables(self) -> list[Table]:
        pages = [it.get("text/html", "") for it in self.displays]
        return [Table.from_html(html) for html in pages if "<table" in html]

    @property
    def table(self) -> Table:
        (table,) = self.tables
        return table


class Kernel:
    def __init__(
        self,
        folder: Path,
        name: str = "beamcell",
        env: dict[str, str] | None = None,
        spec_dir: Path | None = None,
    ) -> None:
        self.folder = folder
        self.manager = KernelManager(kernel_name=name)  # type: ignore[no-untyped-call]
        if spec_dir:
            self.manager.kernel_spec_manager.kernel_dirs = [str(spec_dir)]
        self.manager.start_kernel(cwd=str(folder), **({"env": env} if env else {}))
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=60)

    def __enter__(self) -> "Kernel":
        return self

    def __exit__(self, *_: object) -> None:
        self.client.stop_channels()
        self.manager.shutdown_kernel()

    def send(
        self, code: str, cell: str | None = None, deleted: Sequence[str] = (), **content: object
    ) -> str:
        """Sends a cell as JupyterLab does, and gives the request's id."""
        metadata = {"cellId": cell, "deletedCells": list(deleted)} if cell else {}
        defaults = {"code": code, "silent": False, "store_history": True, "allow_stdin": False}
        request = self.client.session.msg("execute_request", defaults | content, metadata=metadata)
        self.client.shell_channel.send(request)
        return str(request["header"]["msg_id"])

    def wait(
        self, request: str, timeout: float = 300, seen: Callable[[Message], None] | None = None
    ) -> Reply:
        started, messages = time.perf_counter(), []
        while True:
            left = timeout - (time.perf_counter() - started)
            message = self.client.get_iopub_msg(timeout=max(left, 0))
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                break
            messages.append(message)
            if seen:
                seen(message)
        seconds = time.perf_counter() - started
        while True:
            reply = self.client.get_shell_msg(timeout=timeout)
            if reply["parent_header"].get("msg_id") == request:
                return Reply(reply["content"], messages, seconds)

    def attempt(self, code: str, cell: str | None = None, deleted: Sequence[str] = ()) -> Reply:
        started = time.perf_counter()
        reply = self.wait(self.send(code, cell, deleted))
        reply.seconds = time.perf_counter() - started
        return reply

    def run(self, code: str, cell: str | None = None, deleted: Sequence[str] = ()) -> Reply:
        reply = self.attempt(code, cell, deleted)
        assert reply.content["status"] == "ok", reply.error
        return reply

    def fail(self, code: str, cell: str | None = None) -> str:
        """Runs a cell that has to fail, and gives what the user would read."""
        reply = self.attempt(code, cell)
        assert reply.content["status"] == "error", f"no error, but {reply.displays}"
        return reply.error

    def text(self, expression: str) -> str:
        """What a Rust expression prints, by `Display`."""
        return self.run(f'print!("{{}}", {expression});').stdout

    def interrupt(self, code: str, when: str, cell: str | None = None) -> Reply:
        """Runs a cell, and interrupts it at the first message that contains `when`."""
        pending = [True]

        def seen(message: Message) -> None:
            is_output = message["msg_type"] != "execute_input"
            if pending and is_output and when in str(message["content"]):
                pending.clear()
                self.manager.interrupt_kernel()

        return self.wait(self.send(code, cell), timeout=60, seen=seen)
