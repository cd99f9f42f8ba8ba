"""TLS on the service's port, for a host that sends its key before anything of ours has run.

The host is told to trust a folder that has our certificate beside links to the system's. Commands
that inherit the variable therefore trust what they did before.
"""

import os
import re
import sys
from contextlib import suppress
from datetime import datetime
from ipaddress import ip_address
from pathlib import Path

from unabridged.service.state import LOOPBACK, Service

VARIABLE = "SSL_CERT_DIR"
_SYSTEM = "/etc/ssl/certs"
# OpenSSL finds a certificate by the hash of its subject.
_SUBJECT, _FILE = "CN=unabridged", "4562eb80.0"


def can_be_trusted(service: Service) -> bool:
    """Only on Linux does a host read the variable, and only hashed names serve every program."""
    is_plain_path = not re.search(r"[:'\n]", str(service.trusted_folder))
    has_hashed_names = any(each.suffix == ".0" for each in _trusted_already(service))
    return sys.platform == "linux" and is_plain_path and has_hashed_names


def make_certificate(service: Service) -> None:
    """It is no authority, and is good for the loopback address alone."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(_SUBJECT)
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address(LOOPBACK))])
    always = datetime(2000, 1, 1), datetime(9999, 1, 1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *always)
        .add_extension(address, critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
        .public_bytes(Encoding.PEM)
    )
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    service.write(f"{service.trusted_folder.name}/{_FILE}", certificate.decode())
    service.write(service.key_file.name, (secret + certificate).decode())


def has_certificate(service: Service) -> bool:
    return service.key_file.exists() and (service.trusted_folder / _FILE).exists()


def link_the_systems(service: Service) -> None:
    """At each start, so that the folder follows the system's."""
    wanted = {each.name: each for each in _trusted_already(service)}
    for link in service.trusted_folder.glob("*"):
        if link.is_symlink() and link.readlink() != wanted.get(link.name):
            link.unlink()
    for name, target in wanted.items():
        with suppress(FileExistsError):
            (service.trusted_folder / name).symlink_to(target)


def _trusted_already(service: Service) -> list[Path]:
    named = os.environ.get(VARIABLE, "")
    folders = _SYSTEM if named in ("", str(service.trusted_folder)) else named
    return [file for each in folders.split(":") for file in Path(each).absolute().glob("*")]
