"""A throw-away certificate authority, with one certificate for servers and one for a client."""

import trustme
from cryptography.hazmat.primitives import serialization


class Certificates:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        authority = trustme.CA()
        self.ca, self.other_ca = folder / "ca.pem", folder / "other-ca.pem"
        authority.cert_pem.write_to_path(self.ca)
        trustme.CA().cert_pem.write_to_path(self.other_ca)
        # Each file holds the key and the certificate.
        self.server = write(authority.issue_cert("127.0.0.1", common_name="server"), folder / "server.pem")
        self.client = write(authority.issue_cert("client.example.org", common_name="client"), folder / "client.pem")


def write(issued, path):
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(  # the only form that Kafka reads
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(pkcs8 + issued.cert_chain_pems[0].bytes())
    return path
