"""Reads targets, symbols and machine code from binaries, sharing no code with kjit."""

import re
import struct
from pathlib import Path
from typing import NamedTuple

EM_CUDA, EM_AMDGPU = 190, 224
SHT_NOBITS = 8
STT_FUNC = 2
STO_CUDA_ENTRY = 0x10
FATBIN_MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)


class Section(NamedTuple):
    data: bytes
    size: int
    alignment: int


def _string(table, offset):
    return table[offset : table.index(b"\0", offset)].decode()


class Elf:
    def __init__(self, path):
        self.data = data = Path(path).read_bytes()
        assert data[:5] == b"\x7fELF\x02", f"{path} is not a 64-bit ELF file"
        (self.machine,) = struct.unpack_from("<H", data, 18)
        table, self.flags, step, count, names = struct.unpack_from("<QI6xHHH", data, 40)
        headers = [struct.unpack_from("<II16xQQ8xQ", data, table + i * step) for i in range(count)]
        strings = data[headers[names][2] :][: headers[names][3]]
        self.sections = {
            _string(strings, name): Section(
                b"" if kind == SHT_NOBITS else data[offset : offset + size], size, alignment
            )
            for name, kind, offset, size, alignment in headers
        }

    def _symbols(self):
        strings = self.sections[".strtab"].data
        for name, info, other, index in struct.iter_unpack("<IBBH16x", self.sections[".symtab"][0]):
            if index:
                yield _string(strings, name), info & 15, other

    def symbols(self):
        return {name for name, _, _ in self._symbols()}

    def kernels(self):
        if self.machine == EM_AMDGPU:
            return {name.removesuffix(".kd") for name in self.symbols() if name.endswith(".kd")}
        functions = ((name, other) for name, kind, other in self._symbols() if kind == STT_FUNC)
        return {name for name, other in functions if other & STO_CUDA_ENTRY}

    def cuda_kernel(self, symbol):
        """What the GPU is given: instructions, and the size and alignment of shared memory."""
        shared = self.sections.get(f".nv.shared.{symbol}")
        return self.sections[f".text.{symbol}"].data, shared and (shared.size, shared.alignment)

    def targets(self):
        """The architectures of a cubin, an hsaco or a library. PTX shows as compute_NN."""
        if self.machine == EM_CUDA:
            return {self._cubin_target()}
        if ".nv_fatbin" in self.sections:
            return set(_fatbin_targets(self.sections[".nv_fatbin"].data))
        found = re.findall(rb"amdgcn-amd-amdhsa--(gfx[0-9a-f]+(?::[a-z]+[+-])*)", self.data)
        return {target.decode() for target in found}

    def _cubin_target(self):
        if self.data[8] < 8:  # The ABI version; from 8 on, only a note holds the suffix.
            return f"sm_{self.flags & 0xFF}{'a' if self.flags & 0x800 else ''}"
        number = self.flags >> 8 & 0xFF
        suffix = re.search(rb"-arch sm_%d([af]?) " % number, self.sections[".note.nv.tkinfo"].data)
        return f"sm_{number}{suffix[1].decode()}"


def _fatbin_targets(data):
    start = data.find(FATBIN_MAGIC)
    while start >= 0:
        at = start + 16
        end = at + struct.unpack_from("<Q", data, start + 8)[0]
        while at < end:
            kind, header, size, number, flags = struct.unpack_from("<H2xIQ12xI8xQ", data, at)
            suffix = "a" if flags & 0x100000 else "f" if flags & 0x200000 else ""
            yield f"{'compute' if kind == 1 else 'sm'}_{number}{suffix}"
            at += header + size
        start = data.find(FATBIN_MAGIC, end)


def assert_rows_match_binaries(project, rows):
    """Each row's file holds code for just the architectures, and the kernels, that it names."""
    assert rows
    for row in rows:
        binary = Elf(project.aot / row["path"])
        assert binary.targets() == set(row["archs"]), row["path"]
        if binary.machine in (EM_CUDA, EM_AMDGPU):
            assert binary.kernels(), row["path"]
            # CUB's headers have a kernel of their own, which no spec lists.
            held = {name for name in binary.kernels() if "EmptyKernel" not in name}
            assert held == {kernel["symbol"] for kernel in row["kernels"]}, row["path"]
