"""The C library: its header, what it exports, and its checks of bad input."""

import ctypes
import re
import subprocess

import pytest
from reprofarm import _library

from . import CHILD_VARIABLES, ROOT

HEADER = ROOT / "capi" / "reprofarm.h"


def test_the_header_is_c_and_the_python_package_mirrors_it():
    facts = [f"kReprofarmInterfaceVersion == {_library.INTERFACE_VERSION}"]
    constants = {it.name: it.value for it in (*_library.Function, *_library.RowOperation)}
    for name, value in (constants | _library.ARITHMETICS | {"ok": _library.OK}).items():
        camel = "".join(word.capitalize() for word in name.split("_"))
        facts.append(f"kReprofarm{camel} == {value}")
    for name in re.findall(r"^struct Reprofarm(\w+) \{", HEADER.read_text(), re.MULTILINE):
        mirror, struct = getattr(_library, name), f"struct Reprofarm{name}"
        facts.append(f"sizeof({struct}) == {ctypes.sizeof(mirror)}")
        for field, _ in mirror._fields_:
            facts.append(f"offsetof({struct}, {field}) == {getattr(mirror, field).offset}")
    assert len(facts) > 100
    source = f'#include <stddef.h>\n#include "{HEADER}"\n'
    source += "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    compiler = ["gcc", "-xc", "-std=c11", "-pedantic", "-Wall", "-Werror", "-fsyntax-only", "-"]
    subprocess.run(compiler, input=source, text=True, check=True)


def test_it_exports_the_headers_functions_and_nothing_else():
    command = ["nm", "-D", "--defined-only", "-j", CHILD_VARIABLES["REPROFARM_LIBRARY"]]
    declared = re.findall(r"\b(Reprofarm\w+)\(", HEADER.read_text())
    assert set(subprocess.check_output(command, text=True).split()) == set(declared)


def test_bad_input_gives_a_status_and_a_message():
    library, device, size = _library.library(), ctypes.c_void_p(), ctypes.c_int64()
    _library.check(library.ReprofarmOpenDevice(b"cpu", 1, device))
    odd_heads = _library.Attention(1, 1, 1, 1, 1, 2, 2, 7, slots=128, positions=1)
    for words, function, *arguments in [
        ("no device", "OpenDevice", b"cpu:none", 1, ctypes.c_void_p()),
        ("no arithmetic 0", "PackedBytes", device, _library.Weights(), size),
        ("K is -1", "PackedBytes", device, _library.Weights(1, 1, 1, 1, -1), size),
        ("no function 0", "ApplyMap", device, None, _library.Map(type=1)),
        ("no element type 0", "ApplyRows", device, None, _library.Rows()),
        ("must be even", "AttentionScratchBytes", device, odd_heads, size),
    ]:
        with pytest.raises(ValueError, match=words):
            _library.check(getattr(library, f"Reprofarm{function}")(*arguments))
    library.ReprofarmCloseDevice(device)
