// RUN: tilec-opt %s --tile-insert-barriers | FileCheck %s --implicit-check-not=tile.barrier

// A second run finds nothing to add.
// RUN: tilec-opt %s --tile-insert-barriers --tile-insert-barriers \
// RUN:   | FileCheck %s --implicit-check-not=tile.barrier

#group = #tile.layout<registers = [[0, 1], [0, 8], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[16, 0], [32, 0]]>
!tall = !tile.shared<64x16xf16, along = 1, swizzle = 32>
!matrix = !tile.view<?x?xf16>
!t = tensor<64x16xf16, #group>

// CHECK-LABEL: @shared
func.func @shared(%s: f16) attributes {tile.properties = ["allocated"], tile.shared = 4096} {
  %x = tile.splat %s : f16 -> !t
  %a = tile.alloc {tile.offset = 0} : !tall
  %apart = tile.alloc {tile.offset = 2048} : !tall
  %over_a = tile.alloc {tile.offset = 0} : !tall
  // CHECK-COUNT-2: tile.write_shared
  tile.write_shared %x to %a : !t -> !tall
  tile.write_shared %x to %apart : !t -> !tall
  // CHECK-NEXT: tile.barrier
  // CHECK-COUNT-2: tile.read_shared
  %y = tile.read_shared %a : !tall -> !t
  %z = tile.read_shared %a : !tall -> !t
  // CHECK-NEXT: tile.barrier
  tile.write_shared %x to %over_a : !t -> !tall
  return
}

// CHECK-LABEL: @next_iteration
// CHECK: scf.for
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.write_shared
// CHECK-NEXT: tile.barrier
func.func @next_iteration(%s: f16, %n: i32) attributes {tile.properties = ["allocated"], tile.shared = 2048} {
  %x = tile.splat %s : f16 -> !t
  %a = tile.alloc {tile.offset = 0} : !tall
  scf.for %k = %n to %n step %n : i32 {
    tile.write_shared %x to %a : !t -> !tall
    %y = tile.read_shared %a : !tall -> !t
  }
  return
}

// In place, each element stays with its thread. Transposed, it does not.
// CHECK-LABEL: @global
// CHECK: tile.store
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.load
func.func @global(%v: !matrix, %i: i64) attributes {tile.properties = ["allocated"], tile.shared = 0} {
  %x = tile.load %v[%i, %i : i64, i64] steps [0, 1] : !matrix -> !t
  tile.store %x to %v[%i, %i : i64, i64] steps [0, 1] : !t -> !matrix
  %y = tile.load %v[%i, %i : i64, i64] steps [1, 0] : !matrix -> !t
  return
}

// The second loop's stores may meet those of other iterations.
// CHECK-LABEL: @parallel
// CHECK: scf.for
// CHECK-NEXT: tile.store
// CHECK: scf.for
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.store
func.func @parallel(%v: !matrix, %n: i64, %s: f16) attributes {tile.properties = ["allocated"], tile.shared = 0} {
  %x = tile.splat %s : f16 -> !t
  scf.for %i = %n to %n step %n : i64 {
    tile.store %x to %v[%i, %i : i64, i64] steps [0, 1] : !t -> !matrix
  } {tile.parallel}
  scf.for %i = %n to %n step %n : i64 {
    tile.store %x to %v[%i, %i : i64, i64] steps [0, 1] : !t -> !matrix
  }
  return
}
