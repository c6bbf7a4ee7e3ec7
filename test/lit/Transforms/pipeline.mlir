// RUN: tilec-opt %s --tile-configure=stages=3 --tile-pipeline | FileCheck %s
// RUN: tilec-opt %s --tile-configure=stages=1 --tile-plan-loops -o %t.planned
// RUN: %unchanged %t.planned --tile-pipeline

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
!matrix = !tile.view<?x?xf16>
!t = tensor<16x16xf16, #square>

// Copies run only for iterations that exist, but every step is committed.
// CHECK-LABEL: @looped
// CHECK: %[[RING:.*]] = tile.ring "async" slots 3
// CHECK: tile.alloc {slots = 3
// CHECK: scf.for %{{.*}} = %c0_i64 to %c2_i64
// CHECK: scf.if
// CHECK: tile.copy "async" {{.*}} in %[[RING]]
// CHECK: {{^ *[}]}}
// CHECK-NEXT: tile.ring_commit
// CHECK: scf.for
// CHECK: %[[SLOT:.*]] = tile.ring_wait
// CHECK: scf.if
// CHECK: tile.copy "async" {{.*}} in %[[RING]]
// CHECK: {{^ *[}]}}
// CHECK-NEXT: tile.ring_commit
// CHECK: %[[B:.*]] = tile.slot %{{.*}}[%[[SLOT]]]
// CHECK: tile.read_shared %[[B]]
func.func @looped(%v: !matrix {tile.distinct}, %w: !matrix, %n: i64) attributes {tile.warps = 1} {
  scf.for %k = %n to %n step %n : i64 {
    %b = tile.alloc : !buffer
    tile.copy "async" %v[%k, %n : i64, i64] steps [0, 1] to %b {layout = #square} : !matrix -> !buffer
    %x = tile.read_shared %b : !buffer -> !t
    tile.store %x to %w[%k, %n : i64, i64] steps [0, 1] : !t -> !matrix
  }
  return
}

// The two views may be one, so an early copy could miss a store.
// CHECK-LABEL: @may_alias
// CHECK-NOT: tile.ring
func.func @may_alias(%v: !matrix, %w: !matrix, %n: i64) attributes {tile.warps = 1} {
  scf.for %k = %n to %n step %n : i64 {
    %b = tile.alloc : !buffer
    tile.copy "async" %v[%k, %n : i64, i64] steps [0, 1] to %b {layout = #square} : !matrix -> !buffer
    %x = tile.read_shared %b : !buffer -> !t
    tile.store %x to %w[%k, %n : i64, i64] steps [0, 1] : !t -> !matrix
  }
  return
}

// CHECK-LABEL: @carried_address
// CHECK-NOT: tile.ring
func.func @carried_address(%v: !matrix, %n: i64) attributes {tile.warps = 1} {
  %last = scf.for %k = %n to %n step %n iter_args(%row = %n) -> i64 : i64 {
    %b = tile.alloc : !buffer
    tile.copy "async" %v[%row, %n : i64, i64] steps [0, 1] to %b {layout = #square} : !matrix -> !buffer
    %next = arith.muli %row, %k : i64
    scf.yield %next : i64
  }
  return
}
