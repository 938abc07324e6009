"""Writes the reference pages from the code: `make docs`."""

import inspect
import json
from pathlib import Path

import typer

from roost.cli import app, examples
from roost.poolfile.schema import json_schema
from roost.providers import kinds

DOCS = Path(__file__).parents[2] / "docs"
MARK = "<!-- `make docs` writes the rest of this page from the code. -->"
_TYPES = {"string": "text", "integer": "whole number", "boolean": "true or false"}


def _cell(text):
    return " ".join(str(text).split()).replace("|", "\\|")


def _kind(schema):
    if "const" in schema or "enum" in schema:
        return " or ".join(f"`{json.dumps(value)}`" for value in schema.get("enum", [schema.get("const")]))
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(dict.fromkeys(map(_kind, options)))
    kind = schema.get("format") or schema.get("type", "object")
    if kind == "array":
        return f"list of {_kind(schema['items'])}"
    return "table" if kind == "object" else "any value" if isinstance(kind, list) else _TYPES.get(kind, kind)


def _nested(schema, path):
    """The tables that a key leads to, with the path by which each is written."""
    if "$ref" in schema:
        yield path, schema["$ref"].rpartition("/")[2]
    for option in schema.get("anyOf") or schema.get("oneOf") or ():
        yield from _nested(option, path)
    if "items" in schema:
        yield from _nested(schema["items"], f"{path}[]")
    if isinstance(schema.get("additionalProperties"), dict):
        yield from _nested(schema["additionalProperties"], f"{path}.NAME")


def pool_file():
    schema, lines, shown = json_schema(kinds.model()), [], {}

    def describe(table, path):
        lines.extend([f"### `{path}`" if path else "### Top level", "", _cell(table["description"]), ""])
        lines.extend(["| Key | Type | Default | Meaning |", "|---|---|---|---|"])
        below = []
        for key, field in table["properties"].items():
            nested = list(_nested(field, f"{path}.{key}".lstrip(".")))
            meaning = field.get("description") or schema["$defs"][nested[0][1]]["description"].splitlines()[0]
            for where, name in nested:
                if name in shown:
                    meaning += f" As `{shown[name]}`."
                else:
                    shown[name] = where
                    below.append((schema["$defs"][name], where))
            default = "" if field.get("default", {}) in ({}, []) else f"`{json.dumps(field['default'])}`"
            default = "needed" if key in table.get("required", ()) else default
            lines.append(f"| `{key}` | {_kind(field)} | {default} | {_cell(meaning)} |")
        lines.append("")
        for each in below:
            describe(*each)

    describe(schema, "")
    return "\n".join(lines)


def commands():
    root, lines = typer.main.get_command(app.build()), []
    for verb in app.VERBS:
        command = root
        for word in verb.split():
            command = command.commands[word]
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        names = [(p.metavar or p.name).upper() for p in arguments]
        usage = [
            name if p.required or "[" in name else f"[{name}]"
            for p, name in zip(arguments, names, strict=True)
        ]
        lines += [
            f"### `{' '.join(['roost', verb, *usage])}`",
            "",
            inspect.cleandoc(command.help).replace("\b\n", ""),
            "",
        ]
        lines += ["```sh", *shown, "```", ""] if (shown := examples.lines(verb)) else []
        rows = [f"| `{name}` | {_cell(p.help or '')} |" for p, name in zip(arguments, names, strict=True)]
        for option in (p for p in command.params if p not in arguments and not p.hidden):
            value = "" if option.is_flag else f" {option.metavar or option.name.upper()}"
            default = getattr(option.default, "value", option.default)
            default = f" Default: {default}." if default and not option.is_flag else ""
            rows.append(
                f"| `{', '.join(option.opts)}{value}` | {_cell(option.help or '')}{default} |".replace(
                    "|`", "\\|`"
                )
            )
        lines += ["| | |", "|---|---|", *rows, ""] if rows else []
    return "\n".join(lines)


def pages():
    """By path, what each file should hold."""
    made = {DOCS / "pool.schema.json": json.dumps(json_schema(kinds.model()), indent=2) + "\n"}
    for name, rest in (("pool-file.md", pool_file()), ("commands.md", commands())):
        made[DOCS / name] = f"{(DOCS / name).read_text().partition(MARK)[0]}{MARK}\n\n{rest}"
    return made


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
