"""The wheel, and a new user to install it: not root, and with no Node, cache or Cargo registry."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Self

# All that the user has on the PATH, besides Rust.
TOOLS = ["cc", "sh"]
# How pip reaches its index.
PASSED_ON = ("PIP_", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


def build_wheel(folder: Path) -> Path:
    """Libraries that are in the cache already are not built again."""
    command = [sys.executable, "-m", "pip", "wheel", "--verbose", "--no-deps", "--no-cache-dir"]
    command += ["--wheel-dir", str(folder), str(Path(__file__).parent.parent)]
    subprocess.run(command, stdout=sys.stderr, check=True)
    (wheel,) = folder.glob("beamcell-*.whl")
    return wheel


def _link_or_copy(source: str, to: str) -> None:
    try:
        os.link(source, to)
    except OSError:
        shutil.copy2(source, to)


class Stranger:
    """For root this is `nobody`, who gets a copy of the toolchain. Anyone else is themselves."""

    def __enter__(self) -> Self:
        # pytest's folders are closed to other users.
        self._temporary = tempfile.TemporaryDirectory(prefix="beamcell-stranger-")
        self.folder = Path(self._temporary.name).resolve()
        self.folder.chmod(0o755)
        self.home, self.venv = self.folder / "home", self.folder / "home/venv"
        self.tools = self.folder / "tools"
        self.home.mkdir()
        self.tools.mkdir()
        for name in TOOLS:
            (self.tools / name).symlink_to(shutil.which(name) or name)
        sysroot = subprocess.check_output(["rustc", "--print=sysroot"], cwd="/", text=True)
        self.rust = Path(sysroot.strip())
        self._python, self._launcher = sys.executable, list[str]()
        if os.geteuid() == 0:
            self._become_nobody()
        self.env = {
            name: value for name, value in os.environ.items() if name.upper().startswith(PASSED_ON)
        } | {
            "HOME": str(self.home),
            "PATH": f"{self.tools}:{self.rust / 'bin'}",
            "CARGO_NET_OFFLINE": "true",
            "PIP_NO_CACHE_DIR": "true",
        }
        return self

    def __exit__(self, *_: object) -> None:
        self._temporary.cleanup()

    def _become_nobody(self) -> None:
        user = pwd.getpwnam("nobody")
        os.chown(self.home, user.pw_uid, user.pw_gid)
        ids = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
        self._launcher = [shutil.which("setpriv") or "setpriv", *ids]
        # Root's own Python and Rust may be in its home.
        self._python = "/usr/bin/python3"
        copy, sources = self.folder / "rust", shutil.ignore_patterns("src")
        for name in ["bin", "lib"]:
            shutil.copytree(
                self.rust / name, copy / name, ignore=sources, copy_function=_link_or_copy
            )
        self.rust = copy

    def command(self, *words: str | Path) -> list[str]:
        return [*self._launcher, *map(str, words)]

    def run(self, *words: str | Path, check: bool = True, **env: str) -> str:
        command = self.command(*words)
        done = subprocess.run(
            command, cwd=self.home, env=self.env | env, stdout=subprocess.PIPE, text=True
        )
        assert done.returncode == 0 or not check, f"{command} failed: {done.stdout}"
        return done.stdout

    def install(self, wheel: Path) -> None:
        """In a new virtual environment, which is never activated."""
        _link_or_copy(str(wheel), str(self.folder / wheel.name))
        self.run(self._python, "-m", "venv", self.venv)
        self.run(self.venv / "bin/pip", "install", "--quiet", self.folder / wheel.name)
