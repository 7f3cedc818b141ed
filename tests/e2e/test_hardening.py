"""Reads the hardening off the release binaries. A sanitized build has no FORTIFY, and fails."""

import re
import subprocess

import pytest
from harness import BUILD

pytestmark = pytest.mark.parametrize("name", ["glovebox", "glovebox-executor"])


def readelf(name, *flags):
    return subprocess.check_output(["readelf", "--wide", *flags, BUILD / name], text=True)


def test_position_independent(name):
    assert re.search(r"Type: +DYN", readelf(name, "--file-header"))
    assert "TEXTREL" not in readelf(name, "--dynamic")


def test_full_relro(name):
    assert "GNU_RELRO" in readelf(name, "--segments")
    assert "BIND_NOW" in readelf(name, "--dynamic")


def test_nothing_is_writable_and_executable(name):
    segments = readelf(name, "--segments")
    assert "GNU_STACK" in segments and " RWE " not in segments


def test_fortify(name):
    assert re.search(r" __v?snprintf_chk@", readelf(name, "--dyn-syms"))


def test_stack_protector(name):
    assert "__stack_chk_fail" in readelf(name, "--dyn-syms")


def test_every_file_was_compiled_with_stack_protection(name):
    """Stack-clash probes leave no symbol, but gcc records its flags in the debug information."""
    units = re.findall(r"DW_AT_producer.*", readelf(name, "--debug-dump=info", "--dwarf-depth=1"))
    assert len(units) > 10
    for flags in units:
        assert "-fstack-clash-protection" in flags and "-fstack-protector-strong" in flags


def test_neither_links_python_or_libseccomp(name):
    assert not re.search("libpython|libseccomp", readelf(name, "--dynamic"))
