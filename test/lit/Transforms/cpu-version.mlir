// RUN: tilec-opt %s --tile-configure=target=aarch64 --tile-cpu-version --tile-cpu-inline | FileCheck %s

// CHECK-LABEL: @copy_disjoint(
// CHECK-SAME: arg0.disjoint
// CHECK: tile.load {{.*}}tile.inlined
// CHECK-LABEL: @copy_general(
// CHECK-NOT: tile.inlined
func.func @copy(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>, %i: i64) attributes {tile.loose_order} {
  %t = tile.load %x[%i : i64] steps [0] : !tile.ptr<f32> -> tensor<64xf32>
  tile.store %t to %y[%i : i64] steps [0] : tensor<64xf32> -> !tile.ptr<f32>
  return
}

// Its language orders all of a program's accesses, even past an array's end.
// CHECK-NOT: _disjoint
// CHECK-LABEL: @strict_general(
func.func @strict(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>, %i: i64) {
  %t = tile.load %x[%i : i64] steps [0] : !tile.ptr<f32> -> tensor<64xf32>
  tile.store %t to %y[%i : i64] steps [0] : tensor<64xf32> -> !tile.ptr<f32>
  return
}

// CHECK-LABEL: @raised(
// CHECK-SAME: tile.variant = "raised_bT"
func.func @raised() attributes {tile.raised = "raised_bT"} {
  return
}
