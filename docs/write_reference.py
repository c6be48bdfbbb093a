"""Write reference.md from the commands' help texts and the public docstrings."""

import inspect
from pathlib import Path
from typing import Literal, get_args, get_origin

import attrs
import typer.main

import dbnkit
from dbnkit.cli.app import app
from dbnkit.cli.options import TABLE_OPTIONS

INTRODUCTION = """# Reference

`python docs/write_reference.py` writes this page. The file formats are in [files.md](files.md).

## Commands

With `--json` a command prints one JSON object and nothing else on standard output; an infinite
score is spelled `-1e999`. Progress and warnings go to standard error. Bad input gives one message
and exit status 2, and leaves any earlier output file as it was. Status 1 means that some of a
batch of recordings failed and the rest were written.
"""


def commands(group, words):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, [*words, name])
        else:
            yield [*words, name], command


def option_table(parameters):
    lines = ["| Option | Meaning | Default |", "| --- | --- | --- |"]
    for each in parameters:
        default = each.show_default if isinstance(each.show_default, str) else each.default
        default = "" if default is None or default is False else default
        name = each.name.upper() if each.param_type_name == "argument" else ", ".join(each.opts)
        meaning = each.help or ""
        if get_origin(kind := each.type_descriptor.annotation) is Literal:
            meaning += f" One of {', '.join(get_args(kind))}."
        meaning = meaning.replace("|", "\\|").replace("<", "\\<").replace("*", "\\*")
        lines.append(f"| `{name}` | {meaning} | {'required' if each.required else default} |")
    return "\n".join(lines)


def command_sections():
    program = typer.main.get_command(app)
    shared = [each for each in program.commands["learn"].params if each.name in TABLE_OPTIONS]
    yield f"### Table options\n\nSee [data.md](data.md).\n\n{option_table(shared)}\n"
    for words, command in commands(program, ["dbnkit"]):
        takes_table = TABLE_OPTIONS.keys() <= {each.name for each in command.params}
        common = {"as_json", *(TABLE_OPTIONS if takes_table else ())}
        own = [each for each in command.params if each.name not in common]
        note = " It takes the [table options](#table-options) too." if takes_table else ""
        table = f"\n{option_table(own)}\n" if own else ""
        yield f"### `{' '.join(words)}`\n\n{inspect.cleandoc(command.help)}{note}\n{table}"


def call(name, value):
    try:
        signature = inspect.signature(value)
    except ValueError:
        return name
    parameters = [
        each.replace(annotation=each.empty, default=None)
        if each.default is attrs.NOTHING
        else each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name != "self"
    ]
    return f"{name}{signature.replace(parameters=parameters, return_annotation=signature.empty)}"


def python_sections():
    for name in sorted(dbnkit.__all__, key=lambda name: (name[0].isupper(), name)):
        value = getattr(dbnkit, name)
        yield f"### `{name}`\n"
        yield described(name, value)
        for method in SHOWN_METHODS.get(name, ()):
            yield described(f"{name}.{method}", getattr(value, method))


def described(name, value):
    return f"```text\n{call(name, value)}\n```\n\n{inspect.getdoc(value)}\n"


SHOWN_METHODS = {
    "Dataset": ("from_arrays", "select", "take"),
    "Network": ("with_distributions", "with_layout"),
    "Structure": ("from_arcs",),
}


def reference():
    python = "## Python\n\nEvery name is in the `dbnkit` package.\n"
    return "\n".join([INTRODUCTION, *command_sections(), python, *python_sections()])


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
