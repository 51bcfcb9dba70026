"""Signed envelopes (.p7m), as signing programs write them."""

import base64
import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7


def signed(content, encoding=Encoding.DER, detached=False):
    key, day = ec.generate_private_key(ec.SECP256R1()), datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "A court")])
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, day, day).sign(key, hashes.SHA256())
    options = [pkcs7.PKCS7Options.Binary, *[pkcs7.PKCS7Options.DetachedSignature] * detached]
    signer = pkcs7.PKCS7SignatureBuilder().set_data(content).add_signer(certificate, key, hashes.SHA256())
    return signer.sign(encoding, options)


def signed_as_a_stream(content):
    """BER with indefinite lengths, and the content in chunks of a thousand bytes."""
    pieces = (content[start : start + 1000] for start in range(0, len(content), 1000))
    head = "3080 06092a864886f70d010702 a080 3080 020101 3180 3080 0609608648016503040201 0000 0000"
    head += "3080 06092a864886f70d010701 a080 2480"
    body = b"".join(b"\x04\x82" + len(piece).to_bytes(2) + piece for piece in pieces)
    return bytes.fromhex(head) + body + bytes.fromhex("0000 0000 0000 3100 0000 0000 0000")


WRAPPERS = {
    "der": signed,
    "pem": lambda content: signed(content, Encoding.PEM),
    "base64": lambda content: base64.encodebytes(signed(content)).replace(b"\n", b"\r\n"),
    "mime": lambda content: (
        b"MIME-Version: 1.0\nContent-Transfer-Encoding: base64\n\n" + base64.encodebytes(signed(content))
    ),
    "streamed": signed_as_a_stream,
    "signed twice": lambda content: signed(signed_as_a_stream(content)),
}
