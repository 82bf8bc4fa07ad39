"""What Intel's GPU compiler, ocloc, makes of the kernels."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("ocloc"), reason="ocloc is only for x86-64")
LANES = {"dg2": 8, "pvc": 16}


def ocloc(folder, *arguments):
    environment = os.environ | {"LD_LIBRARY_PATH": str(folder)}
    return subprocess.check_output(
        ["ocloc", *arguments], cwd=folder, env=environment, text=True, stderr=subprocess.STDOUT
    )


@pytest.fixture
def build(binary, tmp_path):
    """Writes a card's sources, and gives those that match with the compiler's log for each."""

    def build(card, pattern):
        writer = [binary.with_name("opencl-sources"), str(LANES[card])]
        options = subprocess.check_output(writer, cwd=tmp_path, text=True).strip()
        options = options.replace(" -w", "")  # a spill is a warning
        return {
            source: ocloc(
                tmp_path, "compile", "-file", source, "-device", card, "-options", options
            )
            for source in sorted(tmp_path.glob(pattern))
        }

    return build


@pytest.mark.parametrize("card", LANES)
def test_every_intel_variant_becomes_dpas_without_spills(card, build, tmp_path):
    (disassembler,) = Path("/usr/lib").glob("*/libiga64.so.[0-9]")
    (tmp_path / "libiga64.so").symlink_to(disassembler)
    logs = build(card, "[in]*.cl")
    assert len(logs) == 13
    for source, log in logs.items():
        assert "spill" not in log, log
        body, _, dtype, bits, _ = source.stem.split("-")
        (program,) = tmp_path.glob(f"{source.stem}_*.bin")
        ocloc(tmp_path, "disasm", "-file", program, "-device", card, "-dump", source.stem)
        listings = list((tmp_path / source.stem).glob("*.asm"))
        assert len(listings) == 2
        if body == "narrow":
            expected = {f"u{bits}"}
        else:
            expected = {"fp16": {"hf"}, "bf16": {"bf"}}.get(
                dtype, {"ub"} if int(bits) else {"b", "ub"}
            )
        for listing in listings:
            weights = re.findall(r"dpas\.8x8 +\S+ +\S+ +\S+ +r\d+:(\w+)", listing.read_text())
            assert set(weights) == expected, listing


def test_the_other_kernels_compile_for_a_card_without_fp64(build):
    logs = build("dg2", "[gqp]*.cl")
    assert len(logs) == 10
    assert all("Build succeeded" in log for log in logs.values())
