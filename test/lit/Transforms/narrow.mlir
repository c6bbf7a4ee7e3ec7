// RUN: tilec-opt %s --tile-narrow | FileCheck %s

!view = !tile.view<?xi64>

// CHECK-LABEL: @guarded
// CHECK: arith.muli {{.*}} : i32
// CHECK: scf.for {{.*}} : i32
// CHECK: tile.store {{.*}}[%{{.*}} : i32]
func.func @guarded(%v: !view {tile.name = "v"}, %x: i64) attributes {tile.small, tile.grid_limit = array<i64: 1000, 1, 1>} {
  %id = tile.program_id 0
  %c = arith.constant 128 : i64
  %first = arith.muli %id, %c : i64
  %n = tile.dim %v, 0 : !view
  scf.for %i = %first to %n step %c : i64 {
    tile.store %x to %v[%i : i64] steps [-1] : i64 -> !view
  }
  return
}

// CHECK-LABEL: @unguarded
// CHECK: arith.muli {{.*}} : i64
// CHECK: scf.for {{.*}} : i64
// CHECK: tile.store {{.*}}[%{{.*}} : i64]
func.func @unguarded(%v: !view {tile.name = "v"}, %x: i64) {
  %id = tile.program_id 0
  %c = arith.constant 128 : i64
  %first = arith.muli %id, %c : i64
  %n = tile.dim %v, 0 : !view
  scf.for %i = %first to %n step %c : i64 {
    tile.store %x to %v[%i : i64] steps [-1] : i64 -> !view
  }
  return
}

// Each size fits 32 bits, but neither their product nor what is loaded need.
// CHECK-LABEL: @too_wide
// CHECK-NOT: i32
// CHECK: return
func.func @too_wide(%v: !view {tile.name = "v"}) attributes {tile.small} {
  %n = tile.dim %v, 0 : !view
  %square = arith.muli %n, %n : i64
  %i = tile.load %v[%square : i64] steps [-1] : !view -> i64
  tile.store %n to %v[%i : i64] steps [-1] : i64 -> !view
  return
}
