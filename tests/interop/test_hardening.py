"""What readelf finds in the binary of a default build."""

import re

import pytest

from tests.interop.programs import run


@pytest.mark.parametrize(
    ("part", "pattern"),
    [
        ("--dynamic", r"FLAGS_1.* PIE"),
        ("--dynamic", r"FLAGS_1.* NOW"),
        ("--program-headers", r"GNU_RELRO"),
        ("--program-headers", r"GNU_STACK.* RW +0x"),
        ("--dyn-syms", r"__stack_chk_fail"),
        ("--dyn-syms", r"__v?snprintf_chk"),
        ("--string-dump=.debug_str", r"GNU C.* -fstack-clash-protection"),
        ("--string-dump=.debug_str", r"GNU C.* (-fcf-protection|-mbranch-protection)"),
    ],
)
def test_the_binary_is_hardened(binary, part, pattern):
    assert re.search(pattern, run("readelf", "--wide", part, binary))
