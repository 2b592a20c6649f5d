"""Renders the templates that the file `jobs` lists, all in one process.

`jobs` holds a template's path and the JSON of its names, each ended by a NUL, once for each job.
Job N leaves N.text, or N.error, and N.reads: the files that it read (+) or missed (-).
"""

from __future__ import annotations

import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any, Callable

try:
    import jinja2
except ImportError:
    sys.exit(3)


def without_point_zero(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer() and abs(value) < 9e15:
        return int(value)
    return value


class Loader(jinja2.BaseLoader):
    """Finds includes beside the template, and notes where it looked."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.reads = ["+" + jinja2.__file__]

    def get_source(
        self, environment: jinja2.Environment, template: str
    ) -> tuple[str, str, Callable[[], bool]]:
        path = self.directory / template
        self.reads.append(("+" if path.is_file() else "-") + template)
        if not path.is_file():
            raise jinja2.TemplateNotFound(template, f"there is no template {path}")
        return path.read_text(encoding="utf-8-sig"), str(path), lambda: True


def environment_for(loader: Loader) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=loader,
        undefined=jinja2.StrictUndefined,
        finalize=without_point_zero,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        div=lambda a, b: a // b,
        ceil_div=lambda a, b: -(-a // b),
        align=lambda a, b: -(-a // b) * b,
        select=lambda condition, a, b: a if condition else b,
    )
    return environment


def describe(error: Exception, template: Path) -> str:
    place = f"{template}:1"
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename.startswith(str(template.parent)) and not frame.filename.endswith(".py"):
            place = f"{frame.filename}:{frame.lineno}"
    return f"{place}: {getattr(error, 'message', None) or error}"


def main() -> None:
    fields = Path("jobs").read_bytes().split(b"\0")
    # One for each template, which is then parsed once for all its variants.
    environments: dict[Path, tuple[Loader, jinja2.Environment]] = {}
    for job in range(len(fields) // 2):
        template = Path(os.fsdecode(fields[2 * job]))
        if template not in environments:
            loader = Loader(template.parent)
            environments[template] = (loader, environment_for(loader))
        loader, environment = environments[template]
        try:
            text = environment.get_template(template.name).render(json.loads(fields[2 * job + 1]))
            Path(f"{job}.text").write_bytes(text.encode())
        except Exception as error:
            Path(f"{job}.error").write_bytes(describe(error, template).encode(errors="replace"))
        Path(f"{job}.reads").write_bytes(b"\0".join(map(os.fsencode, loader.reads)))


main()
