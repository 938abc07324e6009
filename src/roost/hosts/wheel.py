"""This very roost, packed again, so that a manager runs the same code as the machine that deployed it."""

import base64
import functools
import hashlib
import io
import re
import zipfile
from importlib import metadata
from pathlib import Path

import roost

NAME = f"roost-{roost.__version__}-py3-none-any.whl"
_TAGS = "Wheel-Version: 1.0\nGenerator: roost\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


@functools.cache
def wheel() -> bytes:
    """The same bytes for the same code, or every `up` would install it again."""
    package, info = Path(roost.__file__).parent, f"roost-{roost.__version__}.dist-info"
    members = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in sorted(package.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    for name in ("METADATA", "entry_points.txt"):
        members[f"{info}/{name}"] = (metadata.distribution("roost").read_text(name) or "").encode()
    members[f"{info}/WHEEL"] = _TAGS.encode()
    record = [f"{name},sha256={_hash(data)},{len(data)}\n" for name, data in members.items()]
    members[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


@functools.cache
def constraints() -> str:
    """For pip: the versions of roost's dependencies that are running here."""
    versions: dict[str, str] = {}
    waiting = _requirements("roost")
    while waiting:
        name = waiting.pop()
        if name not in versions:
            try:
                versions[name] = metadata.version(name)
            except metadata.PackageNotFoundError:
                continue
            waiting += _requirements(name)
    return "".join(f"{name}=={version}\n" for name, version in sorted(versions.items()))


def _requirements(distribution: str) -> list[str]:
    lines = metadata.requires(distribution) or []
    # Of roost's own extras, all but that for its tests; of others', the one that cloud clients ask for.
    extras = "(?!test)" if distribution == "roost" else "grpc."
    needed = (line for line in lines if "extra ==" not in line or re.search(f"extra == .{extras}", line))
    return [re.split(r"[^\w.-]", line, maxsplit=1)[0].lower().replace("_", "-") for line in needed]


def _hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
