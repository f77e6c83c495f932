"""Network addresses as users write them."""

import ipaddress
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: object) -> Address:
    """Reads HOST:PORT. A port alone is for this machine only."""
    if isinstance(text, Address):
        return text
    host, _, port = str(text).strip().rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"expected HOST:PORT, such as 127.0.0.1:5020, got {text!r}")
    return Address(host.strip("[]") or "127.0.0.1", int(port))


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


WrittenAddress = Annotated[Address, BeforeValidator(parse_address)]
