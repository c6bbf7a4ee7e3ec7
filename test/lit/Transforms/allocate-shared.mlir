// RUN: tilec-opt %s --tile-allocate-shared | FileCheck %s

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
!t = tensor<16x16xf16, #square>

// CHECK-LABEL: @one_after_another
// CHECK-SAME: tile.shared = 512
// CHECK-COUNT-2: tile.alloc {tile.offset = 0
func.func @one_after_another() attributes {tile.warps = 1} {
  %a = tile.alloc : !buffer
  %x = tile.read_shared %a : !buffer -> !t
  %b = tile.alloc : !buffer
  tile.write_shared %x to %b : !t -> !buffer
  return
}

// The next iteration reads the first buffer again.
// CHECK-LABEL: @live_round_a_loop
// CHECK-SAME: tile.shared = 1024
// CHECK: tile.alloc {tile.offset = 0
// CHECK: tile.alloc {tile.offset = 512
func.func @live_round_a_loop(%n: i32) attributes {tile.warps = 1} {
  %a = tile.alloc : !buffer
  scf.for %k = %n to %n step %n : i32 {
    %x = tile.read_shared %a : !buffer -> !t
    %b = tile.alloc : !buffer
    tile.write_shared %x to %b : !t -> !buffer
  }
  return
}

// CHECK-LABEL: @live_through_a_slot
// CHECK-SAME: tile.shared = 2048
func.func @live_through_a_slot(%i: i32) attributes {tile.warps = 1} {
  %slots = tile.alloc {slots = 3} : !buffer
  %a = tile.slot %slots[%i] : !buffer
  %b = tile.alloc : !buffer
  %x = tile.read_shared %a : !buffer -> !t
  return
}

// CHECK-LABEL: @never_lent
// CHECK-SAME: tile.shared = 1056
func.func @never_lent() {
  %ring = tile.ring "tma" slots 2
  %a = tile.alloc {exclusive} : !buffer
  %b = tile.alloc : !buffer
  return
}

// CHECK-LABEL: @in_registers
// CHECK-SAME: tile.shared = 0
// CHECK-NOT: tile.offset
func.func @in_registers(%s: f16) attributes {tile.warps = 1} {
  %x = tile.splat %s : f16 -> !t
  %y = arith.addf %x, %x : !t
  return
}
