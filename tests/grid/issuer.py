"""A token issuer that publishes its key over HTTPS, as a real one does."""

import json
import ssl
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm

from roost.grid.local_trust import SCOPE


class Issuer(ThreadingHTTPServer):
    def __init__(self, address, name):
        super().__init__((address, 0), _Keys)
        self.url = f"https://{name}:{self.server_port}"
        self.key = ec.generate_private_key(ec.SECP256R1())

    def token(self, subject, audience):
        return self.sign(subject, {"aud": audience, "wlcg.ver": "1.0"})

    def sign(self, subject, more):
        now = int(time.time())
        claims = {"iss": self.url, "sub": subject, "scope": SCOPE, **more}
        claims |= {"iat": now - 60, "nbf": now - 60, "exp": now + 7200, "jti": str(uuid.uuid4())}
        return jwt.encode(claims, self.key, "ES256", headers={"kid": "one"})


class _Keys(BaseHTTPRequestHandler):
    def do_GET(self):
        key = ECAlgorithm.to_jwk(self.server.key.public_key(), as_dict=True) | {"kid": "one", "alg": "ES256"}
        discovery = {"issuer": self.server.url, "jwks_uri": f"{self.server.url}/keys"}
        body = json.dumps({"keys": [key]} if self.path == "/keys" else discovery).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serving(address, name, authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*authority.issue(name, name, [name]))
    with Issuer(address, name) as issuer:
        issuer.socket = context.wrap_socket(issuer.socket, server_side=True)
        threading.Thread(target=issuer.serve_forever, daemon=True).start()
        try:
            yield issuer
        finally:
            issuer.shutdown()
