"""TLS within one cluster, whose processes all hold the same key and trust no other.

An identity is that key and its self-signed certificate, as PEM text. The empty one means no TLS.
It is as secret as the cluster's token. Tokens, and not certificates, say who is calling.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import ssl

# The certificate's only name, since the addresses of nodes are not known when it is made.
SERVER_NAME = "minicluster"
_CERTIFICATE = "-----BEGIN CERTIFICATE-----"


def new_identity() -> str:
    from datetime import UTC, datetime, timedelta

    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, SERVER_NAME)])
    now = datetime.now(UTC)
    signed = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))  # Another node's clock may be behind.
        .not_valid_after(now + timedelta(days=3650))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return (private + signed.public_bytes(pem)).decode()


def private_key(identity: str) -> str:
    return identity[: identity.index(_CERTIFICATE)]


def certificate(identity: str) -> str:
    return identity[identity.index(_CERTIFICATE) :]


@functools.lru_cache(maxsize=8)
def client_context(identity: str) -> ssl.SSLContext:
    """Connect with `server_hostname=SERVER_NAME`."""
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=certificate(identity))
    return context


def server_context(identity: str) -> ssl.SSLContext:
    import ssl
    import tempfile

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    # The ssl module takes a key only from a file.
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(identity.encode())
        context.load_cert_chain(file.name)
    return context
