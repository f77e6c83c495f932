"""The folder with a station's own certificate, and those of the clients that it trusts."""

import ipaddress
import socket
from contextlib import suppress
from enum import Enum
from pathlib import Path

from asyncua.crypto import cert_gen
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID

from specks.errors import FileError, wrap_file_errors
from specks.files import fingerprint_of, read_bytes, walk, write_atomically
from specks.progress import log

_MAX_FILE_MB = 1
_VALID_DAYS = 20 * 365  # The end of a certificate would stop the line.
_MOST_REJECTED = 20


class Trust(Enum):
    """The values are the names of the folders."""

    READ_ONLY = "read-only"
    FULL = "trusted"


def _read_certificate(path: Path) -> x509.Certificate:
    content = read_bytes(path, _MAX_FILE_MB)
    is_pem = b"-----BEGIN" in content
    with wrap_file_errors(path, "is not a certificate in DER or PEM", ValueError):
        return (x509.load_pem_x509_certificate if is_pem else x509.load_der_x509_certificate)(
            content
        )


def _names_of(host: str) -> list[x509.GeneralName]:
    """Clients compare these with the address that they connected to."""
    machine = socket.gethostname().encode("idna").decode()
    names = [x509.UniformResourceIdentifier(f"urn:{machine}:specks"), x509.DNSName(machine)]
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return [*names, x509.DNSName(host)]
    return names if address.is_unspecified else [*names, x509.IPAddress(address)]


class Certificates:
    """The folders are read for each session, so a client is trusted without a restart."""

    def __init__(self, folder: Path, host: str) -> None:
        self._folder, self._rejected = folder, folder / "rejected"
        self.own_file, self.key_file = folder / "own/certificate.der", folder / "own/key.pem"
        with wrap_file_errors(folder, "cannot be written"):
            for name in ("rejected", *(trust.value for trust in Trust)):
                (folder / name).mkdir(parents=True, exist_ok=True)
            self.own_file.parent.mkdir(0o700, exist_ok=True)
            if not self.own_file.exists():
                self._make_own(host)
        self.own = _read_certificate(self.own_file)
        with wrap_file_errors(
            self.key_file, "is not a key without password", ValueError, TypeError
        ):
            self.key = load_pem_private_key(read_bytes(self.key_file, _MAX_FILE_MB), None)
        if self.key.public_key() != self.own.public_key():
            raise FileError(self.key_file, f"is not the key of {self.own_file.name}")

    def _make_own(self, host: str) -> None:
        key = cert_gen.generate_private_key()
        uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        certificate = cert_gen.generate_self_signed_app_certificate(
            key, "Specks", {"organizationName": "Specks"}, _names_of(host), uses, _VALID_DAYS
        )
        write_atomically(self.key_file, cert_gen.dump_private_key_as_pem(key))
        self.key_file.chmod(0o600)
        write_atomically(self.own_file, certificate.public_bytes(Encoding.DER))
        log.info("made the station's certificate, %s", self.own_file)

    @property
    def application_uri(self) -> str:
        """A client refuses a server that names another one than its certificate does."""
        cause = "names no application URI"
        with wrap_file_errors(self.own_file, cause, x509.ExtensionNotFound, IndexError):
            names = self.own.extensions.get_extension_for_class(x509.SubjectAlternativeName)
            return names.value.get_values_for_type(x509.UniformResourceIdentifier)[0]

    def trust_in(self, client: x509.Certificate) -> Trust | None:
        """A client that is in both folders may only read."""
        for trust in Trust:
            for path in walk(folder) if (folder := self._folder / trust.value).is_dir() else ():
                try:
                    if _read_certificate(Path(path)) == client:
                        return trust
                except FileError as error:
                    log.warning("%s", error)
        return None

    def reject(self, client: x509.Certificate) -> None:
        """Keeps the certificate, so that a person can move it among the trusted ones."""
        content = client.public_bytes(Encoding.DER)
        if (path := self._rejected / f"{fingerprint_of(content)}.der").exists():
            return
        name = client.subject.rfc4514_string()[:200]
        log.warning("refused the OPC UA client %r; to trust it, move %s to trusted/", name, path)
        with suppress(FileError, OSError):
            kept = sorted(self._rejected.glob("*.der"), key=lambda each: each.stat().st_mtime)
            for old in kept[: 1 - _MOST_REJECTED]:
                old.unlink()
            write_atomically(path, content)
