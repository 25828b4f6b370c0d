"""Asks a kernel what the JupyterLab extension does."""

import time
from itertools import count
from typing import Any
from uuid import uuid4

from conversation import Kernel

VIEW = "application/vnd.beamcell.view+json"
Json = dict[str, Any]


class Refused(Exception):
    pass


class Inspector:
    def __init__(self, kernel: Kernel) -> None:
        self.client, self.comm, self.ids = kernel.client, uuid4().hex, count()
        self._send("comm_open", target_name="beamcell.inspect")

    def _send(self, kind: str, **content: object) -> None:
        message = self.client.session.msg(kind, {"comm_id": self.comm, **content})
        self.client.shell_channel.send(message)

    def ask(self, ask: str, **fields: object) -> Any:
        """Passes over all other output, such as that of a running cell."""
        own = next(self.ids)
        self._send("comm_msg", data={"id": own, "question": {"ask": ask, **fields}})
        while True:
            content = self.client.get_iopub_msg(timeout=60)["content"]
            if content.get("comm_id") == self.comm and content["data"]["id"] == own:
                if "error" in content["data"]:
                    raise Refused(content["data"]["error"])
                return content["data"]["answer"]

    def pipelines(self) -> list[Json]:
        return list(self.ask("pipelines")["pipelines"])

    def steps(self) -> dict[str, Json]:
        steps = (step for pipeline in self.pipelines() for step in pipeline["steps"])
        return {name: step for step in steps for name in step["names"]}

    def view(self, name: str, **subject: object) -> "View":
        step, process = self.steps()[name]["id"], self.ask("process")
        return View(self, {"process": process, "step": step, **subject})


class View:
    def __init__(self, inspector: Inspector, subject: Json) -> None:
        self.inspector, self.subject = inspector, {"viewer": uuid4().hex, **subject}
        self.status: Json = {}

    def _ask(self, form: Json, narrowing: Json) -> Any:
        """Waits for a run, and notes how the answer stands."""
        deadline = time.monotonic() + 120
        while True:
            fields = {"subject": self.subject, "narrowing": narrowing, "as": form}
            answer = self.inspector.ask("data", **fields)
            self.status = answer["status"]
            if self.status["state"] != "running":
                return answer["content"]
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def page(self, offset: int | None = 0, limit: int = 100, **narrowing: object) -> Any:
        return self._ask({"form": "page", "offset": offset, "limit": limit}, narrowing)

    def column(self, position: int = 0, **options: Any) -> list[str | None]:
        return [row["cells"][position] for row in self.page(**options)["rows"]]

    def overview(self, **narrowing: object) -> dict[str, Json]:
        return {it["name"]: it for it in self._ask({"form": "overview"}, narrowing)["columns"]}

    def chart(self, filters: list[Json] | None = None, **channels: object) -> Any:
        return self._ask({"form": "chart", **channels}, {"filters": filters or []})


def by(column: str, descending: bool = False) -> Json:
    return {"column": column, "descending": descending}


def where(column: str, test: str, value: object = "") -> list[Json]:
    return [{"column": column, "test": test, "value": str(value)}]
