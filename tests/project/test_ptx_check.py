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
FP16_WITH_FP32_SUMS = [
    "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32",
    "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32",
    "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16",
]
OTHER_TENSOR_INSTRUCTIONS = [
    "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16",
    "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32",
    "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32",
    "mma.sp.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32",
    "wgmma.mma_async.sync.aligned.m64n128k16.f16.f16.f16",
    "wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16",
    "wgmma.mma_async.sync.aligned.m64n128k32.f32.e4m3.e4m3",
    "wmma.mma.sync.aligned.row.row.m16n16k16.f32.f32",
]


def check(folder):
    command = [sys.executable, ROOT / "scripts" / "check_ptx.py", folder]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def refused(root, folder, instructions):
    file = root / folder / "kernel.cu" / "kernel.ptx"
    file.parent.mkdir(parents=True)
    file.write_text("".join(f"{it} %f0, %f1;\n" for it in ["fma.rn.f32", *instructions]))
    result = check(root)
    assert result.returncode == (" is refused" in result.stdout), result.stdout + result.stderr
    return [it for it in instructions if f": {it} is refused" in result.stdout]


def test_block_kernels_may_multiply_fp16_with_fp32_sums(tmp_path):
    assert refused(tmp_path, "cuda/block", FP16_WITH_FP32_SUMS) == []


@pytest.mark.parametrize("folder", ["cuda/integer", "cuda/blocks", "block"])
def test_no_other_kernel_may_do_so_wherever_the_build_lies(tmp_path, folder):
    root = tmp_path / "cuda" / "block" / "ptx"
    assert refused(root, folder, FP16_WITH_FP32_SUMS) == FP16_WITH_FP32_SUMS


def test_block_kernels_have_no_other_exception(tmp_path):
    others = [*OTHER_TENSOR_INSTRUCTIONS, "ex2.approx.f32"]
    assert refused(tmp_path, "cuda/block", others) == others


def test_tensor_products_may_use_every_type_and_only_screens_may_approximate(tmp_path):
    products = [*FP16_WITH_FP32_SUMS, "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32"]
    instructions = [*products, "ex2.approx.ftz.f32", "atom.global.add.f32"]
    assert refused(tmp_path / "a", "cuda/tensor", instructions) == instructions[-2:]
    assert refused(tmp_path / "b", "cuda/screens", instructions) == instructions[-1:]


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
