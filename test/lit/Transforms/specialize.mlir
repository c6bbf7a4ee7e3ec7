// RUN: tilec-opt %s --tile-specialize | FileCheck %s
// RUN: tilec-opt %s --tile-configure=specialize=false --tile-plan-loops -o %t.planned
// RUN: %unchanged %t.planned --tile-specialize

#group = #tile.layout<registers = [[0, 1], [0, 8], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[16, 0], [32, 0]]>
!tall = !tile.shared<64x16xf16, along = 1, swizzle = 32>
!matrix = !tile.view<?x?xf16>
!t = tensor<64x16xf16, #group>

// CHECK-LABEL: @looped
// CHECK: %[[RING:.*]] = tile.ring "tma" slots 3
// CHECK: tile.specialize producer {
// CHECK: scf.for
// CHECK: tile.ring_acquire %[[RING]]
// CHECK: tile.copy "tma" {{.*}} in %[[RING]]
// CHECK-NEXT: tile.ring_commit %[[RING]]
// CHECK: } consumer {
// CHECK: scf.for
// CHECK: tile.ring_wait %[[RING]]
// CHECK-NOT: tile.copy
// CHECK: tile.read_shared
// CHECK-NEXT: tile.ring_release %[[RING]]
// CHECK-NEXT: tile.store
func.func @looped(%v: !matrix {tile.distinct}, %w: !matrix, %n: i64) attributes {tile.stages = 3} {
  scf.for %k = %n to %n step %n : i64 {
    %b = tile.alloc : !tall
    tile.copy "tma" %v[%k, %n : i64, i64] steps [0, 1] to %b {layout = #group} : !matrix -> !tall
    %x = tile.read_shared %b : !tall -> !t
    tile.store %x to %w[%k, %n : i64, i64] steps [0, 1] : !t -> !matrix
  }
  return
}

// The consumers hand over a scalar that comes from a tile.
// CHECK-LABEL: @address_from_tile
// CHECK: tile.specialize producer
// CHECK-COUNT-2: tile.barrier {joint}
// CHECK-NEXT: %[[ROW:.*]] = tile.read_shared %[[MAILBOX:.*]] : {{.*}} -> i64
// CHECK: tile.copy "tma" %arg0[%[[ROW]],
// CHECK: } consumer {
// CHECK: %[[SUM:.*]] = tile.reduce
// CHECK-NEXT: tile.barrier {joint}
// CHECK-NEXT: tile.write_shared %[[SUM]] to %[[MAILBOX]]
// CHECK-NEXT: tile.barrier {joint}
// CHECK: } {warps = 1
func.func @address_from_tile(%v: !matrix, %n: i64) {
  %places = tile.arange : tensor<1xi64, #tile.layout<registers = [], lanes = [[0], [0], [0], [0], [0]], warps = [[0], [0]]>>
  %row = tile.reduce "addi" %places axis 0 : tensor<1xi64, #tile.layout<registers = [], lanes = [[0], [0], [0], [0], [0]], warps = [[0], [0]]>> -> i64
  scf.for %k = %n to %n step %n : i64 {
    %b = tile.alloc : !tall
    tile.copy "tma" %v[%row, %k : i64, i64] steps [0, 1] to %b {layout = #group} : !matrix -> !tall
  }
  return
}

// The two views may be one, so a producer that ran ahead could miss a store.
// CHECK-LABEL: @may_alias
// CHECK-NOT: tile.specialize
func.func @may_alias(%v: !matrix, %w: !matrix, %n: i64) attributes {tile.stages = 3} {
  scf.for %k = %n to %n step %n : i64 {
    %b = tile.alloc : !tall
    tile.copy "tma" %v[%k, %n : i64, i64] steps [0, 1] to %b {layout = #group} : !matrix -> !tall
    %x = tile.read_shared %b : !tall -> !t
    tile.store %x to %w[%k, %n : i64, i64] steps [0, 1] : !t -> !matrix
  }
  return
}

// Every thread takes part in a copy that is not TMA's.
// CHECK-LABEL: @no_tma
// CHECK-NOT: tile.specialize
func.func @no_tma(%v: !matrix, %n: i64) attributes {tile.stages = 3} {
  scf.for %k = %n to %n step %n : i64 {
    %b = tile.alloc : !tall
    tile.copy "async" %v[%k, %n : i64, i64] steps [0, 1] to %b {layout = #group} : !matrix -> !tall
  }
  return
}
