"""A throwaway certificate authority, and a certificate from it for this machine."""

import subprocess
from pathlib import Path

# With a configuration of its own, the system's adds no extensions.
CONFIGURATION = """
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
[server]
basicConstraints = CA:FALSE
extendedKeyUsage = serverAuth
subjectAltName = DNS:localhost, IP:127.0.0.1
"""


def make_certificates(folder: Path) -> tuple[Path, Path]:
    """Two PEM files: the authority's certificate, and the server's key with its certificate."""
    (folder / "openssl.cnf").write_text(CONFIGURATION)
    new_key = "req -config openssl.cnf -newkey rsa:2048 -nodes"
    for command in [
        f"{new_key} -x509 -days 2 -extensions authority -subj /CN=tests -keyout ca.key -out ca.pem",
        f"{new_key} -subj /CN=localhost -keyout server.key -out server.csr",
        "x509 -req -in server.csr -days 2 -CA ca.pem -CAkey ca.key -set_serial 2"
        " -extfile openssl.cnf -extensions server -out server.crt",
    ]:
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    server = folder / "server.pem"
    server.write_text((folder / "server.key").read_text() + (folder / "server.crt").read_text())
    return folder / "ca.pem", server
