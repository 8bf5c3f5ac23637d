"""Requests as command lines, in both directions."""

import argparse
import inspect
from typing import Any

from .parameters import Kind, Parameter
from .request import Request


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")


def _help(described: Parameter) -> str:
    silent = described.required or described.kind is Kind.FLAG or described.default in (None, ())
    text = described.help if silent else f"{described.help} Default: {described.default}."
    return text.replace("%", "%%")


def add_arguments(parser: argparse.ArgumentParser, job: type[Request]) -> None:
    parser.description = inspect.getdoc(job)
    advanced = parser.add_argument_group("advanced")
    for name, described in job.parameters().items():
        options: dict[str, Any] = {"help": _help(described)}
        if described.kind is Kind.FLAG:
            options["action"] = "store_true"
        elif described.kind is Kind.EXTENT:
            options |= {"nargs": 4, "metavar": ("XMIN", "YMIN", "XMAX", "YMAX")}
        elif described.kind is Kind.CHOICE:
            options["choices"] = described.choices
        if described.many:
            options |= {"nargs": "+", "action": "extend"}
        if described.positional:
            parser.add_argument(name, metavar=name.upper(), **options)
            continue
        flags = ["-o", "--output"] if name == "output" else [_option(name)]
        group = advanced if described.advanced else parser
        group.add_argument(*flags, required=described.required, **options)


def from_arguments(job: type[Request], arguments: argparse.Namespace) -> Request:
    return job(**{name: getattr(arguments, name) for name in job.parameters()})


def to_arguments(request: Request) -> list[str]:
    """Return the arguments after `tussock` that make the same request."""
    options: list[str] = []
    positional: list[str] = []
    for name, described in request.parameters().items():
        value = getattr(request, name)
        if value == described.default:
            continue
        values = value if described.many else [value]
        if described.positional:
            positional += map(str, values)
        elif described.kind is Kind.FLAG:
            options.append(_option(name))
        elif described.kind is Kind.EXTENT:
            # With an exponent, argparse would take a negative number for an option.
            options += [_option(name), *(f"{bound:.12f}" for bound in value)]
        else:
            options += [f"{_option(name)}={one}" for one in values]
    return [request.command, *options, *(["--", *positional] if positional else [])]
