"""Writes the reference pages from the code: `make docs`."""

import dataclasses
import inspect
import json
import tempfile
import types
from contextlib import closing
from pathlib import Path

import typer

import roost
from roost.cli import app, examples
from roost.condor.activity import Activity
from roost.doctor import reference as findings
from roost.model.apel_standing import ApelStanding
from roost.model.snapshot import Cause
from roost.monitor.picture import paint
from roost.poolfile.schema import attribute_docstrings, json_schema
from roost.providers import kinds
from roost.web import metrics
from tests.web import scenes

DOCS = Path(__file__).parents[2] / "docs/reference"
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
        kind = table["properties"].get("type", {}).get("const")
        heading = (f"`{path}`" if path else "Top level") + (f", of type `{kind}`" if kind else "")
        lines.extend([f"### {heading}", "", _cell(table["description"]), ""])
        lines.extend(["| Key | Type | Default | Meaning |", "|---|---|---|---|"])
        below = []
        for key, field in table["properties"].items():
            nested = list(_nested(field, f"{path}.{key}".lstrip(".")))
            meaning = field.get("description") or schema["$defs"][nested[0][1]]["description"].splitlines()[0]
            if len(nested) > 1 and "description" not in field:
                meaning = "By name. Each one's `type` says which of the tables below it is."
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


def python():
    lines = []
    for name in sorted(set(roost.__all__) - {"__version__"}, key=lambda name: (name[0].isupper(), name)):
        thing = getattr(roost, name)
        lines += [f"## `{name}{_parameters(thing)}`", "", inspect.getdoc(thing), ""]
        members = [f"| `{member}` | {_cell(meaning)} |" for member, meaning in _members(thing)]
        lines += ["| | |", "|---|---|", *members, ""] if members else []
    return "\n".join(lines)


def _parameters(thing):
    if not inspect.isfunction(thing):
        return ""
    given = inspect.signature(thing).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return str(inspect.Signature(bare))


def _members(thing):
    if dataclasses.is_dataclass(thing):
        meanings = dict(attribute_docstrings(thing))
        yield from ((field.name, meanings.get(field.name, "")) for field in dataclasses.fields(thing))
        return
    for name, member in vars(thing).items():
        if not name.startswith("_") and isinstance(member, property | types.FunctionType) and member.__doc__:
            yield name + _parameters(member), member.__doc__


def status():
    meanings = dict(attribute_docstrings(Cause))
    lines = ["## Why jobs wait", "", "| Cause | Means |", "|---|---|"]
    lines += [f"| `{cause}` | {meanings[cause.name]} |" for cause in Cause]
    lines += ["", "## Metrics", "", "| Metric | Labels | Is |", "|---|---|---|"]
    for metric in _every_metric():
        name = metric.name + "_total" * (metric.type == "counter")
        lines.append(f"| `{name}` | {', '.join(metric._labelnames)} | {metric.documentation} |")
    return "\n".join([*lines, "| `roost_process_*` | | The controller's memory and CPU time. |", ""])


def _every_metric():
    sending, tick = scenes.pool('[grid]\nsite = "SITE"\napel.send = true'), scenes.tick()
    picture = paint(sending, tick, Activity([], {}, {}, accounting=[ApelStanding("ce")]))
    with tempfile.TemporaryDirectory() as directory, closing(scenes.Stage(Path(directory), sending)) as stage:
        return list(metrics._metrics(dataclasses.replace(stage.show(tick), picture=picture)))


def pages():
    """By path, what each file should hold."""
    made = {DOCS / "pool.schema.json": json.dumps(json_schema(kinds.model()), indent=2) + "\n"}
    made[DOCS / "findings.md"] = findings.markdown()
    rests = {"pool-file.md": pool_file, "commands.md": commands, "python.md": python, "status.md": status}
    for name, rest in rests.items():
        made[DOCS / name] = f"{(DOCS / name).read_text().partition(MARK)[0]}{MARK}\n\n{rest()}"
    return made


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
