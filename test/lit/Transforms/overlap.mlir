// RUN: tilec-opt %s --tile-overlap | FileCheck %s
// RUN: %unchanged %s --tile-configure=overlap=false --tile-overlap

#group = #tile.layout<registers = [[0, 1], [0, 8], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[16, 0], [32, 0]]>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
!tall = !tile.shared<64x16xf16, along = 1, swizzle = 32>
!f = tensor<64x16xf32, #group>
#plan = {unit = "wgmma", warps = [4, 1]}

// Each slot is released one iteration late, and the last after the loop.
// CHECK-LABEL: @carried
// CHECK: %[[LAST:.*]] = scf.for
// CHECK: %[[D:.*]] = tile.mma async
// CHECK-NEXT: tile.mma_wait %[[D]] pending 1
// CHECK: scf.if
// CHECK-NEXT: tile.ring_release
// CHECK: tile.mma_wait %[[LAST]] pending 0
// CHECK: scf.if
// CHECK-NEXT: tile.ring_release
func.func @carried(%n: i32, %s: f32) {
  %ring = tile.ring "tma" slots 2
  %a = tile.alloc : !tall
  %slots = tile.alloc {slots = 2} : !buffer
  %first = tile.splat %s : f32 -> !f
  %last = scf.for %k = %n to %n step %n iter_args(%sum = %first) -> !f : i32 {
    %slot = tile.ring_wait %ring
    %b = tile.slot %slots[%slot] : !buffer
    %d = tile.mma %a, %b, %sum {plan = #plan} : !tall, !buffer -> !f
    tile.ring_release %ring
    scf.yield %d : !f
  }
  return
}

// CHECK-LABEL: @read_in_loop
// CHECK-NOT: async
func.func @read_in_loop(%n: i32, %s: f32) {
  %ring = tile.ring "tma" slots 2
  %a = tile.alloc : !tall
  %slots = tile.alloc {slots = 2} : !buffer
  %first = tile.splat %s : f32 -> !f
  %last = scf.for %k = %n to %n step %n iter_args(%sum = %first) -> !f : i32 {
    %slot = tile.ring_wait %ring
    %b = tile.slot %slots[%slot] : !buffer
    %d = tile.mma %a, %b, %sum {plan = #plan} : !tall, !buffer -> !f
    tile.ring_release %ring
    %scaled = arith.mulf %d, %first : !f
    scf.yield %scaled : !f
  }
  return
}

// The next iteration would overwrite the buffer under a running wgmma.
// CHECK-LABEL: @rewritten_operand
// CHECK-NOT: async
func.func @rewritten_operand(%n: i32, %s: f32, %h: f16) {
  %ring = tile.ring "tma" slots 2
  %slots = tile.alloc {slots = 2} : !buffer
  %first = tile.splat %s : f32 -> !f
  %x = tile.splat %h : f16 -> tensor<64x16xf16, #group>
  %last = scf.for %k = %n to %n step %n iter_args(%sum = %first) -> !f : i32 {
    %a = tile.alloc : !tall
    tile.write_shared %x to %a : tensor<64x16xf16, #group> -> !tall
    %slot = tile.ring_wait %ring
    %b = tile.slot %slots[%slot] : !buffer
    %d = tile.mma %a, %b, %sum {plan = #plan} : !tall, !buffer -> !f
    tile.ring_release %ring
    scf.yield %d : !f
  }
  return
}

// CHECK-LABEL: @synchronous_unit
// CHECK-NOT: async
func.func @synchronous_unit(%n: i32, %s: f32) {
  %ring = tile.ring "tma" slots 2
  %a = tile.alloc : !tall
  %slots = tile.alloc {slots = 2} : !buffer
  %first = tile.splat %s : f32 -> !f
  %last = scf.for %k = %n to %n step %n iter_args(%sum = %first) -> !f : i32 {
    %slot = tile.ring_wait %ring
    %b = tile.slot %slots[%slot] : !buffer
    %d = tile.mma %a, %b, %sum {plan = {unit = "mma.sync", warps = [4, 1]}} : !tall, !buffer -> !f
    tile.ring_release %ring
    scf.yield %d : !f
  }
  return
}

// Each of two iterations has registers of its own for the left operand.
// CHECK-LABEL: @left_in_registers
// CHECK: %[[EVEN:.*]] = tile.read_shared
// CHECK-NEXT: tile.mma async %[[EVEN]]
// CHECK: scf.if {{.*}} -> (tensor
// CHECK: %[[ODD:.*]] = tile.read_shared
// CHECK-NEXT: tile.mma async %[[ODD]]
// CHECK: } else {
// CHECK: tile.mma_wait {{.*}} pending 0
func.func @left_in_registers(%n: i32, %s: f32) {
  %ring = tile.ring "tma" slots 3
  %codes = tile.alloc : !tall
  %slots = tile.alloc {slots = 3} : !buffer
  %first = tile.splat %s : f32 -> !f
  %last = scf.for %k = %n to %n step %n iter_args(%sum = %first) -> !f : i32 {
    %slot = tile.ring_wait %ring
    %b = tile.slot %slots[%slot] : !buffer
    %a = tile.read_shared %codes : !tall -> tensor<64x16xf16, #group>
    %d = tile.mma %a, %b, %sum {plan = #plan} : tensor<64x16xf16, #group>, !buffer -> !f
    tile.ring_release %ring
    scf.yield %d : !f
  }
  return
}
