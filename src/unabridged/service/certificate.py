"""TLS on the service's port, for a host that sends its key before anything of ours has run.

The host is told to trust a file that has our authority beside those that it trusted before.
Commands that inherit the variable therefore work as they did.
"""

import os
import re
import subprocess
import sys
from contextlib import suppress
from datetime import datetime
from ipaddress import ip_address
from pathlib import Path

from unabridged.service.state import LOOPBACK, Service

VARIABLE = "SSL_CERT_FILE"
_AUTHORITY = "authority.pem"
# Debian, Red Hat, SUSE, and macOS or Alpine. Windows has no such file.
_SYSTEM_FILES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
# Where a company puts its own authority on macOS.
_READ_KEYCHAIN = "/usr/bin/security find-certificate -a -p /Library/Keychains/System.keychain"


def why_not_trusted(service: Service) -> str:
    """Empty if a host can be told to trust the service."""
    if re.search(r"['\n]", str(service.trusted_file)):
        return f"the path {service.trusted_file} cannot be written in a .env file"
    if "CERTIFICATE-----" not in _trusted_already(service):
        return f"no file of trusted certificates was found (name one in {VARIABLE})"
    return ""


def make_certificate(service: Service) -> None:
    """The authority signs for the loopback address, and its key is then thrown away.

    A certificate that signed itself would do for OpenSSL, but rustls would let it sign others.
    It never expires, since an open host does not read a new one.
    """
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    signer, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    # OpenSSL tries only the first authority of a name, and an earlier one may still be trusted.
    issuer = x509.Name.from_rfc4514_string(f"CN=unabridged {os.urandom(8).hex()}")
    holder = x509.Name.from_rfc4514_string("CN=unabridged")

    def signed(name: x509.Name, own: ec.EllipticCurvePrivateKey, use: x509.ExtensionType) -> str:
        draft = x509.CertificateBuilder(issuer, name, own.public_key(), x509.random_serial_number())
        draft = draft.not_valid_before(datetime(2000, 1, 1)).not_valid_after(datetime(9999, 1, 1))
        draft = draft.add_extension(use, critical=own is signer)
        return draft.sign(signer, hashes.SHA256()).public_bytes(Encoding.PEM).decode()

    may_sign = x509.BasicConstraints(ca=True, path_length=0)
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address(LOOPBACK))])
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    # Until the new key is written, the old one must not pass for the new authority's.
    service.key_file.unlink(missing_ok=True)
    service.write(_AUTHORITY, signed(issuer, signer, may_sign))
    service.write(service.key_file.name, secret + signed(holder, key, address))


def has_certificate(service: Service) -> bool:
    return service.key_file.exists() and (service.folder / _AUTHORITY).exists()


def write_trusted(service: Service) -> None:
    """Brings the host's file up to date with the system's."""
    if theirs := _trusted_already(service):
        text = f"{theirs}\n{_text_of(service.folder / _AUTHORITY)}"
        if text != _text_of(service.trusted_file):
            service.write(service.trusted_file.name, text)


def _trusted_already(service: Service) -> str:
    if named := service.own_value(VARIABLE):
        return _text_of(Path(named))
    found = next(filter(None, (_text_of(Path(each)) for each in _SYSTEM_FILES)), "")
    if sys.platform == "darwin":
        found += subprocess.run(_READ_KEYCHAIN.split(), capture_output=True, text=True).stdout
    return found


def _text_of(file: Path) -> str:
    with suppress(OSError):
        return file.read_text("utf-8", errors="replace")
    return ""
