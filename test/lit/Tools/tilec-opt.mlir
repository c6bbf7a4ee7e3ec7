// MLIR's usual flags work on passes that are written in C.

// RUN: tilec-opt %s --pass-pipeline="builtin.module(tile-configure{target=sm_80 warps=2},tile-tiling,func.func(cse))" \
// RUN:   | FileCheck %s --check-prefix=PIPELINE
// PIPELINE: tile.last_pass = "tile-version"{{.*}}tile.target = "sm_80"
// PIPELINE: tile.warps = 2

// RUN: tilec-opt %s --tile-lower --mlir-print-ir-after-all 2>&1 | FileCheck %s --check-prefix=PASSES
// RUN: tilec-opt %s --tile-lower --mlir-timing -o %t 2>&1 | FileCheck %s --check-prefix=PASSES
// PASSES: tile-simplify
// PASSES: tile-size-classes
// PASSES: tile-layout
// PASSES: tile-promote-shared
// PASSES: convert-tile-to-llvm

// RUN: FileCheck %s --check-prefix=LOWERED --implicit-check-not=func.func --implicit-check-not=arith. < %t
// LOWERED: llvm.func @k{{.*}}nvvm.kernel

// RUN: tilec-opt --help | FileCheck %s --check-prefix=HELP
// HELP-DAG: --tile-insert-barriers
// HELP-DAG: --tile-lower

// An error that was not expected fails the run.
// RUN: not tilec-opt %s --tile-insert-barriers --verify-diagnostics 2>&1 | FileCheck %s --check-prefix=UNEXPECTED
// UNEXPECTED: unexpected error

func.func @k(%p: !tile.ptr<i64>) {
  %i = tile.program_id 0
  tile.store %i to %p[%i : i64] steps [-1] : i64 -> !tile.ptr<i64>
  return
}
