"""Which code a module holds for each GPU, under each toolkit; and `tilec doctor`."""

import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import EXAMPLES, GPUS, Device, assert_same, gpu_major, poisoned
from tunings import fingerprint_of

ADD = EXAMPLES / "add.tile"
QUICK = ["--switch=repack=0", "--switch=general=0", "--switch=split=1"]
DEFAULT = ["sm_90a", "sm_80", "sm_100", "sm_120"]

COPY = """
@kernel(grid=(1,))
def copy(x: f32[64], y: T[64], T: const):
    y[:] = x[:]
"""
MATMUL = """
@kernel(grid=(cdiv(M, 16),))
def matmul(a: f16[M, K], b: f16[K, N], c: f32[M, N], N: const = 32, BK: const = 256):
    m, acc = program_id(0) * 16, zeros((16, N), f32)
    for k in range(0, K, BK):
        acc += a[m : m + 16, k : k + BK] @ b[k : k + BK]
    c[m : m + 16] = acc
"""
ASKS_FOR_THE_GPU = """
import torch, triton, triton.language as tl
major, minor = torch.cuda.get_device_capability()
CAPABILITY = tl.constexpr(10 * major + minor)

@triton.jit
def tell(out):
    tl.store(out, CAPABILITY)
"""


def images(path):
    """Each image's code and description, by its target and whether it is PTX."""
    module, found = path.read_bytes(), {}
    for i in range(struct.unpack_from("<Q", module, 24)[0]):
        target, kind, *spans = struct.unpack_from("<16sI4x4Q", module, 32 + 56 * i)
        code, text = (module[at : at + size] for at, size in (spans[:2], spans[2:]))
        found[target.rstrip(b"\0").decode(), bool(kind)] = code, text.decode()
    return found


def compiled(tilec, source, *flags, **options):
    """The images of the module, and what the command said."""
    said = tilec("compile", tilec.file(source), "-o", "k.tmod", *flags, **options).stderr
    return images(tilec.folder / "k.tmod"), said


def cubins(found):
    return [target for target, is_ptx in found if not is_ptx]


def toolkit_program(name):
    return shutil.which(name) or pytest.skip(f"there is no {name}")


def old_toolkit(tilec, release):
    """The environment for a ptxas that claims that release, and refuses what it would."""
    script = f"""
        #!/bin/sh
        case "$*" in
        --version) echo "Cuda compilation tools, release {release}, V{release}.1" ;;
        *split-compile* | *sm_1*) exit 1 ;;
        *) exec "{toolkit_program("ptxas")}" "$@" ;;
        esac
        """
    (tilec.folder / "bin").mkdir()
    (tilec.folder / tilec.file(script, "bin/ptxas")).chmod(0o755)
    return os.environ | {"TILEC_CUDA": str(tilec.folder)}


@pytest.mark.parametrize(
    "source, flags, more",
    [
        (COPY, ["-DT=f16"], []),
        (COPY, ["-DT=f8e4m3"], ["sm_89"]),
        (MATMUL, ["--switch=stages=6", *QUICK], []),
        (COPY, ["-DT=f16", "--target=gpu", "--target=sm_87", "--target=sm_86"], ["sm_86", "sm_87"]),
    ],
    ids=["nothing", "8-bit floats", "spare stages", "named"],
)
def test_a_card_gets_code_of_its_own_where_it_differs(tilec, source, flags, more):
    found, said = compiled(tilec, source, *flags)
    assert not said
    assert set(found) == {(x, is_ptx) for x in DEFAULT + more for is_ptx in (False, True)}
    for (target, _), (_, description) in found.items():
        most = max(map(int, re.findall(r"^shared (\d+)", description, re.M)), default=0)
        assert most <= 101376 or target == "sm_90a"


def test_one_image_has_variants_for_both_budgets(tilec):
    found, _ = compiled(tilec, MATMUL, "-DBK=512", *QUICK)
    assert cubins(found) == DEFAULT
    description = found["sm_80", False][1]
    assert re.findall(r"^variant (\w+)", description, re.M) == ["aligned", "aligned_small"]
    large, small = map(int, re.findall(r"^shared (\d+)", description, re.M))
    assert small <= 101376 < large


@pytest.mark.parametrize("device", [Device("gpu", "sm_86")], ids=str)
def test_each_budget_runs_its_own_variant(tilec, rng, device):
    compiled(tilec, MATMUL, "-DBK=512", *QUICK)
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in [(19, 1304), (1304, 32)])
    for target, variant in [("sm_80", "aligned"), (device.target, "aligned_small")]:
        for name, array in {"a": a, "b": b, "c": poisoned((19, 32), "f32")}.items():
            np.save(tilec.folder / f"{name}.npy", array)
        call = ["a=a.npy", "b=b.npy", "c=c.npy", "--save=c=out.npy", "--device=gpu"]
        printed = tilec("run", "k.tmod", *call, env=os.environ | {"TILEC_TARGET": target}).stdout
        assert f"variant {variant}\n" in printed
        assert_same(np.load(tilec.folder / "out.npy"), a.astype(float) @ b.astype(float))


def test_triton_source_is_told_each_capability(tilec):
    source = tilec.file(ASKS_FOR_THE_GPU, "k.py")
    found, _ = compiled(tilec, source, "--signature=*i32", "--grid=1", "--dump=d")
    assert cubins(found) == ["sm_90a", "sm_80", "sm_86", "sm_89", "sm_100", "sm_120"]
    for target in cubins(found):
        ir = next((tilec.folder / "d" / target).glob("*source.mlir")).read_text()
        assert f"constant {target[3:].rstrip('a')} : i32" in ir


def test_a_target_with_no_room_is_left_out_unless_it_is_named(tilec):
    flags = ["-DBK=1024", "-DN=64", "--switch=stages=1", "--switch=aligned=0", "--switch=warps=8"]
    found, said = compiled(tilec, MATMUL, *flags)
    assert cubins(found) == ["sm_90a", "sm_80", "sm_100"]
    assert re.search("note: the module leaves out sm_120: .* bytes of shared memory", said)
    tilec("compile", "kernel.tile", *flags, "--target=sm_120", "-o", "k.tmod", status=1)


def test_fat_binaries_are_as_the_toolkit_writes_and_reads_them(tilec):
    fatbinary, cuobjdump = toolkit_program("fatbinary"), Path(shutil.which("cuobjdump") or "")
    if not cuobjdump.name:
        triton = pytest.importorskip("triton")
        cuobjdump = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
    found, _ = compiled(tilec, ADD)
    for number, ((target, is_ptx), (ours, _)) in enumerate(found.items()):
        (folder := tilec.folder / str(number)).mkdir()
        (folder / "ours.fatbin").write_bytes(ours)
        extract = [cuobjdump, "-xptx" if is_ptx else "-xelf", "all", "ours.fatbin"]
        subprocess.run(extract, cwd=folder, check=True, capture_output=True)
        (code,) = folder.glob("*.ptx" if is_ptx else "*.cubin")
        assert b"add_aligned" in code.read_bytes() and len(ours) < code.stat().st_size / 2
        chip = "90" if is_ptx and target in ("sm_100", "sm_120") else target[3:]
        image = f"--image3=kind={'ptx' if is_ptx else 'elf'},sm={chip},file={code}"
        create = [fatbinary, "--create=theirs.fatbin", "-compress-all", "-compress-mode=speed"]
        subprocess.run([*create, image], cwd=folder, check=True)
        theirs = (folder / "theirs.fatbin").read_bytes()
        # All of the headers but the sizes.
        fields = f"<8s8x8s12x36s8x{struct.unpack_from('<I', theirs, 20)[0] - 64}s"
        assert struct.unpack_from(fields, ours) == struct.unpack_from(fields, theirs)


def test_an_old_ptxas_gets_what_it_can_assemble(tilec):
    env = old_toolkit(tilec, "12.0")
    found, said = compiled(tilec, COPY, "-DT=f8e4m3", "--dump=d", env=env)
    assert cubins(found) == ["sm_90a", "sm_80", "sm_89"]
    assert all(f"leaves out {x}: {x} needs the ptxas of CUDA 12.8" in said for x in DEFAULT[2:])
    for target in cubins(found):
        assert ".version 8.0" in next((tilec.folder / "d" / target).glob("*.ptx")).read_text()

    found, said = compiled(tilec, ADD, "--target=sm_120", env=env)
    assert (list(found), said) == ([("sm_120", True)], "")
    refusal = tilec("compile", ADD, "--target=sm_120", "-o", "k.cubin", env=env, status=1)
    assert "needs the ptxas of CUDA 12.8" in refusal.stderr


def test_a_ptxas_before_12_is_refused(tilec):
    refusal = tilec("compile", ADD, "-o", "k.tmod", env=old_toolkit(tilec, "11.8"), status=1)
    assert "is of CUDA 11.8, and tilec needs 12.0 or later" in refusal.stderr


@pytest.mark.parametrize("depth, variant", [(64, "tuned1_aligned"), (2048, "aligned")])
def test_what_was_tuned_for_sm_80_holds_on_later_cards_if_it_fits(tilec, depth, variant):
    source, call = tilec.file(MATMUL), ["M=16", "K=64", "--device=sim"]
    fingerprint = fingerprint_of((tilec.folder / source).read_text())
    entry = f"kernel matmul\nsource {fingerprint}\ntarget sm_80\nsizes\nconstant BK={depth}\nend\n"
    tilec.file(f"tilec-tuning 1\n{entry}", "k.tuning")
    printed = tilec("run", source, *call, "--target=sm_89", "--tuning=k.tuning", "--check")
    assert f"target sm_89, variant {variant}\n" in printed.stdout and not printed.stderr


def test_native_is_the_gpus_own_target(tilec):
    result = tilec("compile", ADD, "--target=native", "-o", "k.ptx", status=int(not gpu_major()))
    if gpu_major():
        assert f".target sm_{gpu_major()}" in (tilec.folder / "k.ptx").read_text()
    else:
        assert "the target 'native' needs a GPU" in result.stderr


@pytest.mark.parametrize("device", [Device("sim", "sm_89"), GPUS[0]], ids=str)
def test_the_doctor_checks_kernels(tilec, device):
    report = tilec("doctor", *device.flags).stdout
    assert re.search(r"^ptxas: .* CUDA \d+\.\d$", report, re.M)
    assert f"target:    {device.target}, with " in report and report.endswith("Everything works.\n")
    assert len(re.findall(r" ok\b", report)) == (14 if device.kind == "gpu" else 7)


@pytest.mark.skipif(bool(gpu_major()), reason="there is a GPU")
def test_the_doctor_says_what_is_missing(tilec):
    report = tilec("doctor", status=1, env=os.environ | {"TILEC_CUDA": "/"}).stdout
    assert "ptxas:     TILEC_CUDA is '/'" in report and re.search("GPU: +.*CUDA", report)
