// IR from after every pass prints, parses back, and compiles on to the right result.

// RUN: bash %S/../Inputs/each-pass.sh %S/../Inputs/product.tile sm_90a %t M=72 N=80 K=104 | FileCheck %s
// RUN: bash %S/../Inputs/each-pass.sh %S/../Inputs/product.tile sm_80 %t M=72 N=80 K=104 | FileCheck %s
// RUN: bash %S/../Inputs/each-pass.sh %S/../Inputs/mixed.tile sm_90a %t M=21 N=23 | FileCheck %s
// CHECK: tile-window: ok
// CHECK: convert-tile-to-llvm: ok

// RUN: not tilec compile %t/tile-layout.mlir --target sm_80 -o %t.ptx 2>&1 | FileCheck %s --check-prefix=TARGET
// TARGET: error: this IR was made for sm_90a, and cannot be compiled for sm_80

// RUN: not tilec compile %t/tile-layout.mlir -D N=8 -o %t.ptx 2>&1 | FileCheck %s --check-prefix=CONSTANT
// CONSTANT: error: -D cannot change IR

// RUN: not tilec compile %t/tile-layout.mlir --kernel other -o %t.ptx 2>&1 | FileCheck %s --check-prefix=KERNEL
// KERNEL: error: there is no kernel 'other'

// RUN: not tilec compile %s -o %t.ptx 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: resume.mlir:[[@LINE+1]]:1: error: tile.last_pass is 'tile-nothing', which names no pass
module attributes {tile.last_pass = "tile-nothing"} {}
