"""Fills the wheel: builds the kernel, and has it lay out the files, which Hatchling then packs."""

import json
import subprocess
import sysconfig
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NOTICES = ("licen", "copying", "copyright", "notice", "unlicense")


class Hook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = TemporaryDirectory(prefix="beamcell-wheel-")
        prefix = Path(self.folder.name, "prefix")
        subprocess.run([self.build_kernel(), "stage", prefix], check=True)
        (prefix / "share/beamcell/licences.txt").write_text(self.licences(), encoding="utf-8")
        # File by file, since Hatchling puts a folder's files through its patterns of exclusion.
        files = {str(it): str(it.relative_to(prefix)) for it in prefix.rglob("*") if it.is_file()}
        binary = str(prefix / "bin/beamcell")
        del files[binary]
        build_data["shared_scripts"] = {binary: "beamcell"}
        build_data["shared_data"] = files
        # Not manylinux, which promises to need less: Kafka's client uses the system's OpenSSL, and
        # so gets its updates and its authorities.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["tag"] = f"py3-none-{platform}"
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()

    def cargo(self, *arguments: str) -> bytes:
        return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=self.root)

    def build_kernel(self) -> str:
        form = "--message-format=json-render-diagnostics"
        lines = self.cargo("build", "--release", "--package=beamcell-kernel", form).splitlines()
        (binary,) = filter(None, (json.loads(line).get("executable") for line in lines))
        return str(binary)

    def licences(self) -> str:
        """The crates' licences travel with their code. A text that several share is there once."""
        metadata = self.cargo("metadata", "--format-version=1", "--filter-platform=host-tuple")
        crates, users = [], defaultdict(list)
        for crate in filter(lambda it: it["source"], json.loads(metadata)["packages"]):
            name = f"{crate['name']} {crate['version']}"
            crates.append(f"{name}: {crate['license'] or 'see its text below'}")
            folder = Path(crate["manifest_path"]).parent
            # A C library that a crate carries has its own, one folder down.
            for path in sorted([*folder.glob("*"), *folder.glob("*/*")]):
                if path.name.lower().startswith(NOTICES) and path.is_file():
                    users[path.read_text("utf-8", "replace").strip()].append(name)
        texts = (f"{', '.join(dict.fromkeys(names))}\n\n{text}" for text, names in users.items())
        return f"\n\n{'-' * 80}\n".join(["\n".join(crates), *texts]) + "\n"
