"""Write docs/api.md from the public names and their docstrings."""

import inspect
import re
from pathlib import Path
from types import ModuleType

import sigmahat

INTRODUCTION = """\
# API reference

Written from the docstrings by `docs/make_api.py`. `help(name)` adds the definition, the
arguments, the cost and an example.
"""


def public(module):
    def is_own(name):
        return getattr(getattr(module, name), "__module__", "") == module.__name__

    own = [name for name in vars(module) if name[0] != "_" and is_own(name)]
    return {name: getattr(module, name) for name in getattr(module, "__all__", own)}


def call(name, value):
    """Return the name with its arguments, unless it is a result or an error."""
    if not (inspect.isfunction(value) or hasattr(value, "get_params")):
        return name
    signature = inspect.signature(value)
    bare = [
        each.replace(annotation=each.empty) for each in signature.parameters.values()
    ]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return name + re.sub(r"<function (\w+) at \w+>", r"\1", text)


def summary(value):
    return " ".join(inspect.getdoc(value).split("\n\n")[0].split()).replace("|", r"\|")


def section(module):
    rows = [
        f"| `{call(name, value)}` | {summary(value)} |"
        for name, value in public(module).items()
        if callable(value)
    ]
    heading = [f"## `{module.__name__}`", "", summary(module), ""]
    return "\n".join([*heading, "| Name | Summary |", "|---|---|", *rows, ""])


def page():
    modules = [m for m in public(sigmahat).values() if isinstance(m, ModuleType)]
    return "\n".join([INTRODUCTION, *map(section, [sigmahat, *modules])])


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
