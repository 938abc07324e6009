"""The pool file's JSON Schema, for editors."""

import ast
import inspect
import itertools
import sys
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from roost.poolfile.fields import Table
from roost.poolfile.pool import Pool
from roost.units import format_span


class _ForToml(GenerateJsonSchema):
    """TOML has no null, and defaults are shown as they would be written."""

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        described, table = super().model_schema(schema), schema["cls"]
        bases = reversed(table.__mro__[: table.__mro__.index(Table)])
        for name, meaning in dict(pair for base in bases for pair in attribute_docstrings(base)).items():
            if field := table.model_fields.get(name):
                described["properties"][field.alias or name].setdefault("description", meaning)
        return described

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        described, default = super().default_schema(schema), schema.get("default")
        if default is None:
            described.pop("default", None)
        elif isinstance(default, timedelta):
            described["default"] = format_span(default)
        elif described.get("format") == "size":
            described["default"] = f"{default // 1024}GiB" if default % 1024 == 0 else f"{default}MiB"
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def attribute_docstrings(owner: type) -> Iterator[tuple[str, str]]:
    """Those in a class's own body. Pydantic can read them on import, but every command is then slower."""
    source = ast.parse(inspect.getsource(sys.modules[owner.__module__]))
    bodies = (n.body for n in source.body if isinstance(n, ast.ClassDef) and n.name == owner.__name__)
    for pair in itertools.pairwise(next(bodies, [])):
        match pair:
            case (
                ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]),
                ast.Expr(value=ast.Constant(value=str(text))),
            ):
                yield name, inspect.cleandoc(text)


def json_schema(model: type[Pool]) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=_ForToml)
    return {"$schema": _ForToml.schema_dialect, **schema, "title": "roost pool file"}
