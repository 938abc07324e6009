"""Routes and schemas, read from the discovery documents that google-api-python-client ships."""

import importlib.util
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

# Sent by Google's own clients, though the documents spell them without the dollar sign.
_SYSTEM_PARAMETERS = {"$alt", "$fields"}
_BOOLEANS = ("true", "false", "True", "False")
_RANGES = {
    **{f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (32, 64)},
    **{f"uint{bits}": (0, 2**bits - 1) for bits in (32, 64)},
}
_JSON_TYPES = {"string": str, "boolean": bool, "integer": int, "number": (int, float), "array": list}


@dataclass(frozen=True)
class Method:
    id: str
    verb: str
    paths: tuple[re.Pattern[str], ...]
    spec: dict[str, Any]
    document: dict[str, Any]

    def match(self, path: str) -> dict[str, str] | None:
        return next((found.groupdict() for each in self.paths if (found := each.fullmatch(path))), None)

    def request_problems(self, query: dict[str, str], body: Any) -> Iterator[str]:
        declared = self.spec.get("parameters", {})
        for name in query.keys() - declared.keys() - self.document["parameters"].keys() - _SYSTEM_PARAMETERS:
            yield f"unknown parameter {name}"
        for name, parameter in declared.items():
            if parameter["location"] == "query" and parameter.get("required") and name not in query:
                yield f"missing parameter {name}"
        if "request" in self.spec:
            yield from self._problems(self.spec["request"], body, "body", sent=True)
        elif body:
            yield "this method takes no body"

    def parameter_problems(self, params: dict[str, str]) -> Iterator[str]:
        """For those of the path and of the query, which all arrive as text."""
        for name, text in params.items():
            if parameter := self.spec.get("parameters", {}).get(name):
                if text not in parameter.get("enum", _BOOLEANS if parameter["type"] == "boolean" else [text]):
                    yield f"parameter {name} cannot be {text!r}"
                yield from _constraint_problems(parameter, text, f"parameter {name}")

    def reply_problems(self, body: Any) -> Iterator[str]:
        return self._problems(self.spec.get("response", {"type": "any"}), body, "reply")

    def _required(self, schema: dict[str, Any]) -> list[str]:
        fields = schema.get("properties", {}).items()
        return [key for key, field in fields if self.id in field.get("annotations", {}).get("required", ())]

    def _problems(self, schema: dict[str, Any], value: Any, where: str, sent: bool = False) -> Iterator[str]:
        """Patterns, ranges and required fields bind only what is `sent`."""
        if "$ref" in schema:
            schema = self.document["schemas"][schema["$ref"]]
        kind = schema["type"]
        if kind == "any":
            return
        if not isinstance(value, _JSON_TYPES.get(kind, dict)):
            yield f"{where} must be of type {kind}, not {value!r}"
        elif kind == "object":
            yield from (f"{where} lacks {key}" for key in self._required(schema) if sent and key not in value)
            for key, item in value.items():
                if field := schema.get("properties", {}).get(key) or schema.get("additionalProperties"):
                    yield from self._problems(field, item, f"{where}.{key}", sent)
                else:
                    yield f"{where} has no field {key}"
        elif kind == "array":
            # The documents put the pattern of a list's items on the list.
            items = schema["items"] | {key: schema[key] for key in ("pattern",) if key in schema}
            for index, item in enumerate(value):
                yield from self._problems(items, item, f"{where}[{index}]", sent)
        elif value not in schema.get("enum", [value]):
            yield f"{where} cannot be {value!r}"
        elif sent:
            yield from _constraint_problems(schema, value, where)


def _constraint_problems(schema: dict[str, Any], value: Any, where: str) -> Iterator[str]:
    if "pattern" in schema and not re.fullmatch(schema["pattern"], str(value)):
        yield f"{where} must match {schema['pattern']}, and is {value!r}"
    if bounds := _RANGES.get(schema.get("format")):
        low, high = int(schema.get("minimum", bounds[0])), int(schema.get("maximum", bounds[1]))
        if not re.fullmatch(r"-?\d+", str(value)) or not low <= int(value) <= high:
            yield f"{where} must be a whole number from {low} to {high}, and is {value!r}"


def method(method_id: str, version: str = "v1") -> Method:
    """Look up `compute.regions.get`. A method that Google does not have raises KeyError."""
    service, *resources, name = method_id.split(".")
    node = document = _document(service, version)
    for resource in resources:
        node = node["resources"][resource]
    spec = node["methods"][name]
    paths = [f"/{document['servicePath']}{spec.get('flatPath', spec['path'])}"]
    if upload := spec.get("mediaUpload"):
        paths.append(upload["protocols"]["simple"]["path"])
    return Method(method_id, spec["httpMethod"], tuple(map(path_pattern, paths)), spec, document)


def path_pattern(template: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\\\{(?:\\\+)?(\w+)\\\}", r"(?P<\1>[^/:]+)", re.escape(template)))


@cache
def _document(service: str, version: str) -> dict[str, Any]:
    package = importlib.util.find_spec("googleapiclient")
    assert package and package.origin, "google-api-python-client is not installed"
    path = Path(package.origin).parent / "discovery_cache" / "documents" / f"{service}.{version}.json"
    return json.loads(path.read_bytes())
