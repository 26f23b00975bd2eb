"""How both runtimes use redis-py. Its bare connections, unlike its clients, make no retries."""

from typing import TypedDict

from ._options import TLS, Address, Settings
from ._results import Words


class SocketOptions(TypedDict):
    host: str
    port: int
    username: str | None
    password: str | None
    decode_responses: bool
    encoding_errors: str


class TLSOptions(TypedDict):
    ssl_ca_certs: str | None
    ssl_certfile: str | None
    ssl_keyfile: str | None


def socket_options(address: Address, settings: Settings) -> SocketOptions:
    return SocketOptions(
        host=address.host,
        port=address.port,
        username=settings.username,
        password=settings.password,
        decode_responses=True,
        # Another client may have stored a subject that is not UTF-8.
        encoding_errors="replace",
    )


def tls_options(tls: TLS) -> TLSOptions:
    return TLSOptions(ssl_ca_certs=tls.ca_file, ssl_certfile=tls.cert_file, ssl_keyfile=tls.key_file)


def pack(words: Words) -> bytes:
    """Encodes a call, several times as fast as redis-py does. Any text will do, even with half a surrogate pair."""
    packed = b"*%d\r\n" % len(words)
    for word in words:
        encoded = word.encode("utf-8", "surrogatepass")
        packed += b"$%d\r\n%b\r\n" % (len(encoded), encoded)
    return packed
