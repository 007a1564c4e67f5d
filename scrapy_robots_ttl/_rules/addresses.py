"""What a host's name resolves to. Scrapy's resolver does not say why a look-up failed."""

import socket
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address, IPv6Address, ip_address
from socket import getaddrinfo

from .._runtime import Runtime

Address = IPv4Address | IPv6Address
#: The resolver's word that there is no such host. Any other error may pass.
_NO_SUCH_NAME = (socket.EAI_NONAME, getattr(socket, "EAI_NODATA", socket.EAI_NONAME))


def is_public(address: Address) -> bool:
    return (getattr(address, "ipv4_mapped", None) or address).is_global


def addresses_of(host: str, asks_dns: bool) -> list[Address] | None:
    """None if the name does not exist, and empty if it cannot be told. It may block."""
    last_label = host.rpartition(".")[2]
    if last_label == "invalid":  # RFC 6761 fixes the answers for these two
        return None
    if last_label == "localhost":
        return [ip_address("127.0.0.1")]
    try:
        # This also reads the odd spellings of an address, such as 0x7f.1.
        found = getaddrinfo(host, None, flags=0 if asks_dns else socket.AI_NUMERICHOST)
    except OSError as error:
        return None if asks_dns and error.errno in _NO_SUCH_NAME else []
    except UnicodeError:  # a label is empty or too long
        return None
    return [ip_address(entry[4][0]) for entry in found]


async def look_up(runtime: Runtime, host: str, *, asks_dns: bool) -> list[Address] | None:
    """In a thread of its own: the reactor's few may all be waiting for a slow resolver."""
    thread = ThreadPoolExecutor(1, thread_name_prefix="robots-ttl-resolver")
    found = thread.submit(addresses_of, host, asks_dns)
    thread.shutdown(wait=False)
    return await runtime.result(found)
