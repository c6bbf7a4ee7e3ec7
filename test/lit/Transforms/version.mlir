// RUN: tilec-opt %s --tile-version -o %t.once
// RUN: FileCheck %s < %t.once
// RUN: tilec-opt %s --tile-configure=aligned=false --tile-version | FileCheck %s --check-prefix=OFF --implicit-check-not=guard
// OFF: @copy_general(

// What is a variant already gets no more.
// RUN: %unchanged %t.once --tile-version

!matrix = !tile.view<?x?xf16>

// Guards back the aligned variant's facts. The general one has neither.
// CHECK-LABEL: @copy_aligned(
// CHECK-SAME: tile.aligned = 16
// CHECK-SAME: x.address % 16 == 0
// CHECK-SAME: tile.small
// CHECK-LABEL: @copy_general(
// CHECK-NOT: {{tile.aligned|tile.small|guard|mask}}
// CHECK: tile.warps = 2
// CHECK-NOT: mask
// CHECK: return
func.func @copy(%x: !matrix {tile.name = "x"}, %i: i64) attributes {tile.warps = 2} {
  %zero = arith.constant 0 : i64
  %t = tile.load %x[%zero, %zero : i64, i64] steps [-1, 0] : !matrix -> tensor<1024xf16>
  tile.store %t to %x[%i, %zero : i64, i64] steps [-1, 0] : tensor<1024xf16> -> !matrix
  return
}
