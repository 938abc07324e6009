"""The metadata server. Like Google's, it knows a VM by the address that it calls from."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from tests.standin.core import StandIn
from tests.standin.families.iam import Iam
from tests.standin.families.instances import Instances, Vm

_ROOT = "/computeMetadata/v1/instance/"


class MetadataServer(ThreadingHTTPServer):
    def __init__(self, cloud: StandIn, host: str) -> None:
        super().__init__((host, 0), _Connection)
        self.cloud = cloud
        self.address = f"{host}:{self.server_port}"
        """The value for GCE_METADATA_HOST."""

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, caller: str, path: str) -> str | None:
        with self.cloud.lock:
            vm = next((vm for vm in self.cloud[Instances].vms.values() if vm.address == caller), None)
            return self._value(vm, path.removeprefix(_ROOT)) if vm else None

    def record(self, caller: str, path: str, value: str) -> bool:
        """Whether it is a guest attribute, of a VM that may have them."""
        with self.cloud.lock:
            vm = next((vm for vm in self.cloud[Instances].vms.values() if vm.address == caller), None)
            prefix = f"{_ROOT}guest-attributes/"
            if not (vm and path.startswith(prefix) and vm.metadata.get("enable-guest-attributes") == "TRUE"):
                return False
            vm.guest_attributes[path.removeprefix(prefix)] = value
            return True

    def _value(self, vm: Vm, key: str) -> str | None:
        if key == "service-accounts/default/token":
            for account in vm.properties.get("serviceAccounts", ()):
                if "https://www.googleapis.com/auth/cloud-platform" in account["scopes"]:
                    token = self.cloud[Iam].token(account["email"])
                    reply = {"access_token": token, "expires_in": 3599, "token_type": "Bearer"}
                    return json.dumps(reply, separators=(",", ":"))
        values = {f"attributes/{name}": value for name, value in vm.metadata.items()}
        return (values | {"name": vm.name, "id": vm.id}).get(key)


class _Connection(BaseHTTPRequestHandler):
    server: MetadataServer

    def do_GET(self) -> None:
        if self.headers.get("Metadata-Flavor") != "Google":
            return self.send_error(403, "Missing Metadata-Flavor:Google header")
        value = self.server.answer(self.client_address[0], self.path)
        if value is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Metadata-Flavor", "Google")
        self.send_header("Content-Length", str(len(value.encode())))
        self.end_headers()
        self.wfile.write(value.encode())
        return None

    def do_PUT(self) -> None:
        value = self.rfile.read(int(self.headers["Content-Length"])).decode(errors="replace")
        flavoured = self.headers.get("Metadata-Flavor") == "Google"
        self.send_response(
            200 if flavoured and self.server.record(self.client_address[0], self.path, value) else 403
        )
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass
