"""The pool file's JSON Schema, for editors."""

from datetime import timedelta
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from roost.poolfile.pool import Pool
from roost.units import format_span


class _ForToml(GenerateJsonSchema):
    """TOML has no null, and defaults are shown as they would be written."""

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


def json_schema(model: type[Pool]) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=_ForToml)
    return {"$schema": _ForToml.schema_dialect, **schema, "title": "roost pool file"}
