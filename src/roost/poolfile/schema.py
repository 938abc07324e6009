"""The pool file's JSON Schema, for editors."""

import ast
import inspect
import itertools
import sys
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
        for name, meaning in _docstrings(table).items():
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


def _docstrings(table: type[Table]) -> dict[str, str]:
    """Of a table's keys. Pydantic would read them on import, which makes every command a sixth slower."""
    found = {}
    for base in reversed(table.__mro__[: table.__mro__.index(Table)]):
        source = ast.parse(inspect.getsource(sys.modules[base.__module__]))
        bodies = (n.body for n in source.body if isinstance(n, ast.ClassDef) and n.name == base.__name__)
        for pair in itertools.pairwise(next(bodies, [])):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = inspect.cleandoc(text)
    return found


def json_schema(model: type[Pool]) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=_ForToml)
    return {"$schema": _ForToml.schema_dialect, **schema, "title": "roost pool file"}
