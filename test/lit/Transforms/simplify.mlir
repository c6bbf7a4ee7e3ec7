// RUN: tilec-opt %s --tile-simplify | FileCheck %s

!t = tensor<8x8xf32>
!view = !tile.view<?x?xf32>

// CHECK-LABEL: @sum_joins_dot
// CHECK: %[[X:.*]] = tile.load
// CHECK-NEXT: %[[D:.*]] = tile.dot %[[X]], %[[X]], %[[X]]
// CHECK-NEXT: tile.store %[[D]]
func.func @sum_joins_dot(%v: !view, %i: i64) {
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !t
  %x = tile.load %v[%i, %i : i64, i64] steps [0, 1] : !view -> !t
  %d = tile.dot %x, %x, %zeros : !t, !t -> !t
  %s = arith.addf %x, %d : !t
  tile.store %s to %v[%i, %i : i64, i64] steps [0, 1] : !t -> !view
  return
}

// CHECK-LABEL: @dot_has_a_sum_already
// CHECK: tile.dot
// CHECK-NEXT: arith.addf
func.func @dot_has_a_sum_already(%v: !view, %i: i64) {
  %x = tile.load %v[%i, %i : i64, i64] steps [0, 1] : !view -> !t
  %d = tile.dot %x, %x, %x : !t, !t -> !t
  %s = arith.addf %x, %d : !t
  tile.store %s to %v[%i, %i : i64, i64] steps [0, 1] : !t -> !view
  return
}

// CHECK-LABEL: @transpose_joins_load
// CHECK-NEXT: tile.load {{.*}} steps [1, 0] {{.*}} -> tensor<8x4xf32>
// CHECK-NEXT: tile.store
func.func @transpose_joins_load(%v: !view, %i: i64) {
  %x = tile.load %v[%i, %i : i64, i64] steps [0, 1] : !view -> tensor<4x8xf32>
  %t = tile.transpose %x order [1, 0] : tensor<4x8xf32> -> tensor<8x4xf32>
  tile.store %t to %v[%i, %i : i64, i64] steps [0, 1] : tensor<8x4xf32> -> !view
  return
}

// CHECK-LABEL: @load_has_another_user
// CHECK-NEXT: tile.load {{.*}} steps [0, 1]
// CHECK-NEXT: tile.transpose
func.func @load_has_another_user(%v: !view, %i: i64) {
  %x = tile.load %v[%i, %i : i64, i64] steps [0, 1] : !view -> !t
  %t = tile.transpose %x order [1, 0] : !t -> !t
  %s = arith.addf %x, %t : !t
  tile.store %s to %v[%i, %i : i64, i64] steps [0, 1] : !t -> !view
  return
}

// CHECK-LABEL: @reshaped_splat
// CHECK-NEXT: tile.splat %arg2 : f32 -> tensor<8x8xf32>
// CHECK-NEXT: tile.store
func.func @reshaped_splat(%v: !view, %i: i64, %s: f32) {
  %x = tile.splat %s : f32 -> tensor<64xf32>
  %t = tile.reshape %x : tensor<64xf32> -> !t
  tile.store %t to %v[%i, %i : i64, i64] steps [0, 1] : !t -> !view
  return
}

// The offset that grows evenly comes from the counter. The other stays.
// CHECK-LABEL: @induction
// CHECK: scf.for {{.*}} -> (i64)
// CHECK: arith.divui
func.func @induction(%p: !tile.ptr<i64>, %i: i64, %n: i64, %step: i64) {
  %r:2 = scf.for %k = %i to %n step %step iter_args(%even = %i, %uneven = %i) -> (i64, i64) : i64 {
    tile.store %uneven to %p[%even : i64] steps [-1] : i64 -> !tile.ptr<i64>
    %a = arith.addi %even, %n : i64
    %b = arith.addi %uneven, %k : i64
    scf.yield %a, %b : i64, i64
  }
  return
}
