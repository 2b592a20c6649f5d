"""After any sequence of changes, a cached build equals a clean one and does no needless work."""

import random
import shutil

import pytest
from harness import library, shift_times, soak

pytestmark = pytest.mark.usefixtures("known_toolchains")


class Model:
    """Two libraries of two units over a tree of headers, and what they should compute.

    A header adds its number to a sum and may include another. Each lies in base/, and may be
    shadowed by a copy in over/.
    """

    def __init__(self, project, rng):
        self.project = project
        self.rng = rng
        self.header_names = [f"h{i}.h" for i in range(4)]
        self.children = {0: 2, 1: 3}
        self.numbers = {("base", i): self.number() for i in range(4)}
        self.unit_names = [f"u{i}.c" for i in range(4)]
        self.unit_numbers = [self.number() for _ in range(4)]
        self.unit_headers = [0, 1, 2, 0]
        self.units_of = {"a": (0, 1), "b": (2, 3)}
        self.scale = {"a": 1, "b": 1}
        self.flags = {"a": "-O1", "b": "-O1"}
        self.written = {}

    def number(self):
        return self.rng.randrange(100, 1000)

    def header_text(self, place, header):
        child = self.children.get(header)
        include = "" if child is None else f"#include <{self.header_names[child]}>\n"
        return f"{include}+ {self.numbers[place, header]}\n"

    def unit_text(self, unit):
        header = self.header_names[self.unit_headers[unit]]
        total = f"({self.unit_numbers[unit]}\n#include <{header}>\n)"
        if unit % 2:
            return f"int part(void) {{ return SCALE * {total}; }}\n"
        return f"int part(void);\nint value(void) {{ return part() + SCALE * {total}; }}\n"

    def headers_read(self, unit):
        header = self.unit_headers[unit]
        while header is not None:
            yield ("over" if ("over", header) in self.numbers else "base"), header
            header = self.children.get(header)

    def value(self, name):
        units = self.units_of[name]
        headers = sum(self.numbers[found] for unit in units for found in self.headers_read(unit))
        return self.scale[name] * (headers + sum(self.unit_numbers[unit] for unit in units))

    def compiles(self):
        """Everything that each unit's compile depends on."""
        return {
            (
                (self.unit_names[unit], self.unit_text(unit), self.scale[name], self.flags[name]),
                *((found, self.header_text(*found)) for found in self.headers_read(unit)),
            )
            for name, units in self.units_of.items()
            for unit in units
        }

    def save(self):
        files = {f"code/{name}": self.unit_text(i) for i, name in enumerate(self.unit_names)}
        files["over/keep"] = ""
        for place, header in self.numbers:
            files[f"{place}/{self.header_names[header]}"] = self.header_text(place, header)
        for name in self.written.keys() - files.keys():
            (self.project.root / name).unlink()
        for name, text in files.items() - self.written.items():
            self.project.write(name, text)
        self.written = files
        specs = [
            library(
                name,
                *(f"code/{self.unit_names[unit]}" for unit in units),
                defines={"SCALE": str(self.scale[name])},
                extra_cflags=[self.flags[name]],
                extra_include_dirs=["over", "base"],
            )
            for name, units in self.units_of.items()
        ]
        self.project.manifest(*specs)

    def edit_header(self):
        self.numbers[self.rng.choice(list(self.numbers))] = self.number()

    def edit_source(self):
        self.unit_numbers[self.rng.randrange(4)] = self.number()

    def include_another_header(self):
        self.unit_headers[self.rng.randrange(4)] = self.rng.randrange(4)

    def toggle_shadow(self):
        shadow = ("over", self.rng.randrange(4))
        if self.numbers.pop(shadow, None) is None:
            self.numbers[shadow] = self.number()

    def rename_header(self):
        header = self.rng.randrange(4)
        self.header_names[header] = f"h{header}_{self.number()}.h"

    def swap_source_names(self):
        i, j = self.rng.sample(range(4), 2)
        self.unit_names[i], self.unit_names[j] = self.unit_names[j], self.unit_names[i]

    def change_define(self):
        self.scale[self.rng.choice("ab")] = self.rng.randrange(1, 5)

    def change_flag(self):
        self.flags[self.rng.choice("ab")] = self.rng.choice(["-O0", "-O2", "-Os", "-g"])

    def move_checkout(self):
        self.project.root = self.project.root.rename(self.project.new_path("moved"))

    def shift_timestamps(self):
        shift_times(self.project.root, self.rng.randrange(-(10**7), 10**7))

    def remove_output(self):
        shutil.rmtree(self.project.out)

    CHANGES = (
        *(edit_header, edit_header, edit_source, include_another_header),
        *(toggle_shadow, toggle_shadow, rename_header, swap_source_names),
        *(change_define, change_flag, move_checkout, shift_timestamps, remove_output),
    )


@pytest.mark.parametrize("seed", [1, soak(2), soak(3)])
def test_a_cached_build_equals_a_clean_one_and_recompiles_only_what_changed(project, seed):
    rng = random.Random(seed)
    model = Model(project, rng)
    model.save()
    project.build()
    history = []
    for change in rng.sample(Model.CHANGES, len(Model.CHANGES)):
        before = model.compiles()
        change(model)
        model.save()
        history.append(change.__name__)
        assert project.build().compiles <= len(model.compiles() - before), history
        assert [project.value(name) for name in "ab"] == list(map(model.value, "ab")), history
        assert project.shipped() == project.clean_build(), history
