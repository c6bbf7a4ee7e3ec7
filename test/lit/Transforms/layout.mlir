// RUN: tilec-opt %s --tile-layout --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=tile.convert_layout

!matrix = !tile.view<?x?xf16>

// Each thread takes 16 bytes, and its neighbour the next 16.
// CHECK-LABEL: @aligned
// CHECK: tile.load {{.*}}tile.vector = array<i64: 0, 8>
// CHECK-SAME{LITERAL}: registers = [[1], [2], [4]], lanes = [[8], [16], [32], [64], [128]], warps = [[256]]
// CHECK: tile.store {{.*}}tile.vector = array<i64: 0, 8>
func.func @aligned(%v: !matrix {tile.aligned = 16}, %i: i64) attributes {tile.warps = 2} {
  %zero = arith.constant 0 : i64
  %x = tile.load %v[%i, %zero : i64, i64] steps [-1, 0] : !matrix -> tensor<512xf16>
  tile.store %x to %v[%zero, %zero : i64, i64] steps [-1, 0] : tensor<512xf16> -> !matrix
  return
}

// CHECK-LABEL: @any_offset
// CHECK: tile.load {{.*}}tile.vector = array<i64: 0, 1>
// CHECK-SAME{LITERAL}: lanes = [[1], [2], [4], [8], [16]]
func.func @any_offset(%v: !matrix {tile.aligned = 16}, %i: i64) attributes {tile.warps = 2} {
  %x = tile.load %v[%i, %i : i64, i64] steps [-1, 0] : !matrix -> tensor<512xf16>
  tile.store %x to %v[%i, %i : i64, i64] steps [-1, 0] : tensor<512xf16> -> !matrix
  return
}

// Both accesses coalesce, at the price of one conversion.
// CHECK-LABEL: @transposed
// CHECK: tile.convert_layout
func.func @transposed(%v: !matrix, %i: i64) {
  %x = tile.load %v[%i, %i : i64, i64] steps [0, 1] : !matrix -> tensor<64x64xf16>
  tile.store %x to %v[%i, %i : i64, i64] steps [1, 0] : tensor<64x64xf16> -> !matrix
  return
}

// A reduction and its broadcast back move nothing.
// CHECK-LABEL: @row_sums
// CHECK: tile.broadcast {{.*}}#tile.layout
func.func @row_sums(%v: !matrix, %i: i64) {
  %x = tile.load %v[%i, %i : i64, i64] steps [0, 1] : !matrix -> tensor<16x64xf16>
  %s = tile.reduce "addf" %x axis 1 : tensor<16x64xf16> -> tensor<16xf16>
  %c = tile.reshape %s : tensor<16xf16> -> tensor<16x1xf16>
  %b = tile.broadcast %c : tensor<16x1xf16> -> tensor<16x64xf16>
  %y = arith.divf %x, %b : tensor<16x64xf16>
  tile.store %y to %v[%i, %i : i64, i64] steps [0, 1] : tensor<16x64xf16> -> !matrix
  return
}

// The sum goes round the loop in the tensor cores' fragments.
// CHECK-LABEL: @fragments
// CHECK: scf.for
// CHECK-SAME{LITERAL}: lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]]
func.func @fragments(%v: !tile.view<?x?xf32>, %i: i64, %h: f16, %f: f32) attributes {tile.warps = 1} {
  %x = tile.splat %h : f16 -> tensor<16x16xf16>
  %first = tile.splat %f : f32 -> tensor<16x16xf32>
  %last = scf.for %k = %i to %i step %i iter_args(%sum = %first) -> tensor<16x16xf32> : i64 {
    %d = tile.dot %x, %x, %sum {plan = {unit = "mma.sync", warps = [1, 1]}} : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
    scf.yield %d : tensor<16x16xf32>
  }
  tile.store %last to %v[%i, %i : i64, i64] steps [0, 1] : tensor<16x16xf32> -> !tile.view<?x?xf32>
  return
}
