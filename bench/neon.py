"""Simulate the inner loops of the NEON kernels on Neoverse cores: python neon.py

It needs Rust's target aarch64-unknown-linux-gnu, and llvm-mca 19 or newer. A figure is the multiply-adds of a loop over
those that the core could do in as many cycles. llvm-mca takes every load to hit the first-level cache, and every
instruction of the loop to run.
"""

import argparse
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Multiply-adds of 128 bits that a core starts in one cycle, and whether it has `sudot`.
CORES = {"neoverse-n1": (2, False), "neoverse-n2": (2, True), "neoverse-v1": (4, True), "neoverse-v2": (4, True)}
# A pattern for the mangled name of each kernel's function, and its multiply-add.
KERNELS = {
    "matmul": (r"9GemmTilesKj6_Kj4_", "fmla"),
    "depthwise 3 x 3": (r"6square.*5LinesKj1_", "fmla"),
    "depthwise, other windows": (r"9depthwise(?!.*6square)", "fmla"),
    "int8 with sudot": (r"9Int8TilesKj6_Kj4_", "sudot"),
    "int8 with sdot": (r"9Int8TilesKj6_Kj4_", "sdot"),
}
ITERATIONS = 200


def compile_runtime(folder: Path) -> str:
    assembly = folder / "runtime.s"
    cargo = ["cargo", "rustc", "--quiet", "--package", "sofie-runtime", "--lib", "--release"]
    target = ["--target", "aarch64-unknown-linux-gnu", "--target-dir", str(folder)]
    rustc = [f"--emit=asm={assembly}", "-Ccodegen-units=1", "-Csymbol-mangling-version=v0"]
    subprocess.run([*cargo, *target, "--", *rustc], cwd=Path(__file__).parent, check=True)
    return assembly.read_text()


def inner_loops(function: str) -> Iterator[list[str]]:
    """The instructions from a label to a conditional branch back to it, where no other loop is between them."""
    instructions: list[str] = []
    labels: dict[str, int] = {}
    for line in map(str.strip, function.splitlines()):
        if line.endswith(":"):
            labels[line[:-1]] = len(instructions)
        elif line and not line.startswith((".", "//")):
            instructions.append(line)
            target = line.split()[-1]
            if target in labels and not line.startswith("b\t"):
                yield instructions[labels[target] :]
                labels.clear()


def count(loop: list[str], mnemonic: str) -> int:
    return sum(instruction.split()[0] == mnemonic for instruction in loop)


def cycles(loop: list[str], core: str, mca: str) -> float:
    command = [mca, "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = subprocess.run(command, input="\n".join(loop), capture_output=True, text=True, check=True).stdout
    return int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) / ITERATIONS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mca", default="llvm-mca", help="the llvm-mca executable")
    parser.add_argument("--assembly", type=Path, help="the runtime's assembly, if it is compiled already")
    parser.add_argument("--show", action="store_true", help="print each loop")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        assembly = args.assembly.read_text() if args.assembly else compile_runtime(Path(folder))
    functions = re.findall(r"^(_R\S+):\n(.*?)^\.Lfunc_end", assembly, re.MULTILINE | re.DOTALL)

    print(f"{'simulated':26}", *(f"{core:>12}" for core in CORES))
    for kernel, (pattern, mnemonic) in KERNELS.items():
        bodies = [body for name, body in functions if re.search(pattern, name)]
        loops = [loop for body in bodies for loop in inner_loops(body)]
        loop = max(loops, key=lambda loop: (count(loop, mnemonic), -len(loop)))
        cells = [
            f"{count(loop, mnemonic) / pipes / cycles(loop, core, args.mca):12.0%}"
            if has_sudot or mnemonic != "sudot"
            else f"{'-':>12}"
            for core, (pipes, has_sudot) in CORES.items()
        ]
        print(f"{kernel:26}", *cells)
        if args.show:
            print(*loop, sep="\n")


if __name__ == "__main__":
    main()
