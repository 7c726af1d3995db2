"""The check of the kernels' PTX can fail. scripts/lint.sh runs it on the kernels themselves."""

import os
import shutil
import subprocess
import sys

import pytest
from harness.binary import ROOT

PLANTED = """
#include <mma.h>
using namespace nvcuda::wmma;
__global__ void Planted(float* x, const half* h) {
  x[0] = __fmaf_rn(x[1], x[2], x[3]) / x[4];
  x[5] = expf(x[6]) + rsqrtf(x[7]);
  if (x[8] > 0) atomicAdd(x + 9, x[10]);
  asm("add.rn.ftz.f32 %0, %0, %0;" : "+f"(x[11]));
  asm("{ mul.f32 %0, %0, %0; }" : "+f"(x[12]));
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, row_major> b;
  fragment<accumulator, 16, 16, 16, float> c;
  load_matrix_sync(a, h, 16);
  load_matrix_sync(b, h, 16);
  fill_fragment(c, 0);
  mma_sync(c, a, b, c);
  store_matrix_sync(x + 64, c, 16, mem_row_major);
}
"""


def check(folder):
    command = [sys.executable, ROOT / "scripts" / "check_ptx.py", folder]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_build_that_left_no_ptx_is_refused(tmp_path):
    assert check(tmp_path).returncode == 1


def test_each_planted_instruction_is_refused(tmp_path):
    (tmp_path / "planted.cu").write_text(PLANTED)
    nvcc = shutil.which("nvcc", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if not nvcc:
        pytest.skip("this machine or build has no nvcc")
    subprocess.run([nvcc, "-arch=compute_90a", "-ptx", "planted.cu"], cwd=tmp_path, check=True)
    result = check(tmp_path)
    assert result.returncode == 1
    for fault in (
        "ex2.approx.ftz.f32 is refused: approximate",
        "rsqrt.approx.f32 is refused: approximate",
        "atom.global.add.f32 is refused: a float atomic",
        "add.rn.ftz.f32 is refused: flushes",
        "mul.f32 is refused: not marked",
        "f32.f32 is refused: a float tensor",
    ):
        assert fault in result.stdout, result.stdout + result.stderr
    assert "div.rn.f32" not in result.stdout
