"""A standalone Flink as Apache ships it, with none of Beam's jars, on loopback."""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from services.loopback import fetch_json, free_ports

TIMEOUT = 300
OPENED = "lang lang.reflect net io nio text time util util.concurrent util.concurrent.atomic"
JVM_FLAGS = [
    *("-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"),
    *(f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in OPENED.split()),
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
    "--add-exports=java.base/sun.net.util=ALL-UNNAMED",
    "-Dorg.apache.logging.log4j.level=INFO",
]
MEMORY = {
    "framework.heap.size": 128,
    "framework.off-heap.size": 128,
    "task.heap.size": 512,
    "task.off-heap.size": 128,
    "network.min": 64,
    "network.max": 64,
    "managed.size": 256,
    "jvm-metaspace.size": 256,
    "jvm-overhead.min": 192,
    "jvm-overhead.max": 192,
}


def ask(url: str, path: str) -> Any:
    """Any Flink's answer to a GET."""
    return fetch_json(f"{url}/{path}")


class StockFlink:
    """One task manager with two slots. `url` is its REST interface."""

    @staticmethod
    def missing() -> str | None:
        """Why it cannot start here, if it cannot."""
        if not os.environ.get("BEAMCELL_STOCK_FLINK"):
            return "a stock Flink is not installed: .ci/full fetches it"
        return None

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="flink-")))
            self.processes: list[subprocess.Popen[bytes]] = []
            cleanup.callback(self.kill)
            self._configure()
            self._java("entrypoint.StandaloneSessionClusterEntrypoint")
            self._java("taskexecutor.TaskManagerRunner")
            self._wait()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def kill(self) -> None:
        for process in self.processes:
            process.kill()
            process.wait()

    def _configure(self) -> None:
        rest, rpc = free_ports(2)
        self.url = f"http://127.0.0.1:{rest}"
        hosts = ["jobmanager.rpc.address", "jobmanager.bind-host", "rest.address"]
        hosts += ["rest.bind-address", "taskmanager.host", "taskmanager.bind-host"]
        settings = {
            **dict.fromkeys(hosts, "127.0.0.1"),
            **{f"taskmanager.memory.{name}": f"{size}m" for name, size in MEMORY.items()},
            "rest.port": rest,
            "jobmanager.rpc.port": rpc,
            "pekko.ask.timeout": "60 s",
            "taskmanager.numberOfTaskSlots": 2,
            "taskmanager.network.sort-shuffle.min-buffers": 128,
            "taskmanager.cpu.cores": 2.0,
        }
        lines = [f"{name}: {value}\n" for name, value in settings.items()]
        (self.folder / "config.yaml").write_text("".join(lines))

    def _java(self, main: str) -> None:
        jars = Path(os.environ["BEAMCELL_STOCK_FLINK"]).absolute() / "lib/*"
        command = ["java", *JVM_FLAGS, f"-Djava.io.tmpdir={self.folder}", "-cp", str(jars)]
        command += [f"org.apache.flink.runtime.{main}", "--configDir", "."]
        with (self.folder / "flink.log").open("ab") as log:
            self.processes.append(
                subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
            )

    def _wait(self) -> None:
        deadline = time.monotonic() + TIMEOUT
        while time.monotonic() < deadline and all(it.poll() is None for it in self.processes):
            with suppress(OSError):
                if ask(self.url, "overview")["taskmanagers"]:
                    return
            time.sleep(0.2)
        log = (self.folder / "flink.log").read_text(errors="replace")
        raise RuntimeError(f"Flink did not start:\n{log[-4000:]}")
