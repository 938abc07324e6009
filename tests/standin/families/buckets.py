"""Cloud Storage: buckets that tests seed, their policies, and whole objects."""

from typing import Any

from tests.standin import errors
from tests.standin.core import Call, Family, Reply, StandIn
from tests.standin.families.iam import Iam


class Buckets(Family):
    def __init__(self, cloud: StandIn) -> None:
        super().__init__(cloud)
        self.items: dict[str, dict[str, bytes]] = {}
        """Each bucket's objects, by name."""
        iam = cloud[Iam]
        cloud.route("storage.buckets.getIamPolicy", lambda call: iam.read_policy(self._path(call)))
        cloud.route(
            "storage.buckets.setIamPolicy", lambda call: iam.write_policy(self._path(call), call.body)
        )
        cloud.route("storage.objects.get", self._download)
        cloud.route("storage.objects.insert", self._upload)

    def _objects(self, call: Call) -> dict[str, bytes]:
        if call.params["bucket"] not in self.items:
            raise errors.not_found(call.params["bucket"])
        return self.items[call.params["bucket"]]

    def _path(self, call: Call) -> str:
        self._objects(call)
        return f"buckets/{call.params['bucket']}"

    def _download(self, call: Call) -> Reply:
        assert call.params["alt"] == "media"
        if call.params["object"] not in self._objects(call):
            raise errors.not_found(call.params["object"])
        return Reply(self._objects(call)[call.params["object"]])

    def _upload(self, call: Call) -> dict[str, Any]:
        self._objects(call)[call.params["name"]] = call.body
        return {"name": call.params["name"]}
