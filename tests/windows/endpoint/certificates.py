"""Makes the HTTPS listener's certificate and TLS settings.

Most keys are elliptic, since those take no time.
"""

import ipaddress
import ssl
import warnings
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

PEM = serialization.Encoding.PEM
AUTHORITY = "Volley test authority"
Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
# The identifiers of two signature algorithms, in DER.
SHA256_WITH_RSA = bytes.fromhex("06092a864886f70d01010b")
SHA1_WITH_RSA = bytes.fromhex("06092a864886f70d010105")
# Server 2012 R2 has GCM with ECDHE only for an ECDSA certificate.
SUITES_OF_2012_R2 = "ECDHE+AES+SHA384:ECDHE+AES+SHA256:ECDHE+AES+SHA1:ECDHE+ECDSA+AESGCM:kRSA+AES"


@dataclass(frozen=True)
class Identity:
    tls: ssl.SSLContext
    ca: Path
    fingerprint: str
    thumbprint: str
    binding: bytes


def name(common: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common)])


def draft(subject: str, issuer: str, key: Key, days_left: int) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(name(subject))
        .issuer_name(name(issuer))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=30))
        .not_valid_after(now + timedelta(days=days_left))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
    )


def with_sha1(leaf: x509.Certificate, signer: rsa.RSAPrivateKey) -> x509.Certificate:
    """Signs a certificate again, by hand, since the library refuses to do it with SHA-1."""
    content = leaf.tbs_certificate_bytes.replace(SHA256_WITH_RSA, SHA1_WITH_RSA)
    signature = signer.sign(content, padding.PKCS1v15(), hashes.SHA1())
    der = leaf.public_bytes(serialization.Encoding.DER).replace(SHA256_WITH_RSA, SHA1_WITH_RSA)
    return x509.load_der_x509_certificate(der.replace(leaf.signature, signature))


def issue(
    kind: str, key: Key, digest: hashes.SHA256 | hashes.SHA384
) -> tuple[x509.Certificate, x509.Certificate]:
    """Returns the certificate for `key`, and the one that a client should trust."""
    for_servers = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    if kind == "self-signed":
        leaf = draft("localhost", "localhost", key, 30).add_extension(for_servers, False)
        signed = leaf.sign(key, digest)
        return signed, signed

    signer: Key = ec.generate_private_key(ec.SECP384R1() if kind == "ca-sha384" else ec.SECP256R1())
    if kind in ("sha1", "short-ca-key"):
        signer = rsa.generate_private_key(65537, 2048 if kind == "sha1" else 1024)
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    authority = (
        draft(AUTHORITY, AUTHORITY, signer, 30)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), True)
        .add_extension(signs_certificates, True)
    )
    host = "elsewhere.test" if kind == "wrong-name" else "localhost"
    names: list[x509.GeneralName] = [x509.DNSName(host)]
    if kind != "wrong-name":
        names += [x509.IPAddress(ipaddress.ip_address(each)) for each in ("127.0.0.1", "::1")]
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    leaf = (
        draft(host, AUTHORITY, key, -1 if kind == "expired" else 30)
        .add_extension(for_servers, False)
        .add_extension(x509.SubjectAlternativeName(names), False)
        .add_extension(issuer, False)
    )
    signed = leaf.sign(signer, digest)
    if kind == "sha1":
        signed = with_sha1(signed, signer)
    return signed, authority.sign(signer, digest)


def settings(kind: str, tls_kind: str) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if tls_kind != "current" or kind in ("self-signed", "sha1"):
        tls.maximum_version = ssl.TLSVersion.TLSv1_2
    # At any higher level, OpenSSL itself would refuse short keys, SHA-1 and old versions.
    tls.set_ciphers(f"{SUITES_OF_2012_R2 if tls_kind == '2012r2' else 'DEFAULT'}:@SECLEVEL=0")
    if tls_kind in ("1.0", "1.1"):
        version = ssl.TLSVersion.TLSv1 if tls_kind == "1.0" else ssl.TLSVersion.TLSv1_1
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            tls.minimum_version = tls.maximum_version = version
    return tls


def make(directory: Path, kind: str, tls_kind: str) -> Identity:
    key: Key = ec.generate_private_key(ec.SECP256R1())
    if kind in ("self-signed", "short-key"):
        key = rsa.generate_private_key(65537, 1024 if kind == "short-key" else 2048)
    digest = hashes.SHA384() if kind == "ca-sha384" else hashes.SHA256()
    leaf, trusted = issue(kind, key, digest)
    ca, listener = directory / "ca.pem", directory / "listener.pem"
    ca.write_bytes(trusted.public_bytes(PEM))
    private = key.private_bytes(
        PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    listener.write_bytes(leaf.public_bytes(PEM) + private)
    tls = settings(kind, tls_kind)
    tls.load_cert_chain(listener)
    return Identity(
        tls=tls,
        ca=ca,
        fingerprint=leaf.fingerprint(hashes.SHA256()).hex(),
        thumbprint=leaf.fingerprint(hashes.SHA1()).hex(),
        binding=b"tls-server-end-point:" + leaf.fingerprint(digest),
    )
