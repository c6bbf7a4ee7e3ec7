// RUN: tilec-opt %s --tile-promote-shared | FileCheck %s --check-prefixes=CHECK,TMA
// RUN: tilec-opt %s --tile-configure=target=sm_80 --tile-promote-shared | FileCheck %s --check-prefixes=CHECK,ASYNC
// RUN: tilec-opt %s --tile-configure=tma=false --tile-promote-shared | FileCheck %s --check-prefixes=CHECK,ASYNC

#sums = #tile.layout<registers = [[0, 1], [0, 8], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = []>
!matrix = !tile.view<?x?xf16>
!h = tensor<16x16xf16, #sums>
!f = tensor<16x16xf32, #sums>
!out = !tile.view<?x?xf32>
#plan = {unit = "mma.sync", warps = [1, 1]}

// One buffer serves both operands, and is filled without registers.
// CHECK-LABEL: @looped
// CHECK: %[[B:.*]] = tile.alloc : !tile.shared<16x16xf16, along = 1, swizzle = 32>
// TMA-NEXT: tile.copy "tma" {{.*}} to %[[B]]
// ASYNC-NEXT: tile.copy "async" {{.*}} to %[[B]]
// CHECK-NEXT: tile.mma %[[B]], %[[B]]
// TMA: tile.store {{.*}}tma}
// ASYNC-NOT: tma}
func.func @looped(%v: !matrix {tile.aligned = 16}, %c: !out {tile.aligned = 16}, %n: i64, %s: f32)
    attributes {tile.small, tile.warps = 1} {
  %zero = arith.constant 0 : i64
  %first = tile.splat %s : f32 -> !f
  %last = scf.for %k = %zero to %n step %n iter_args(%sum = %first) -> !f : i64 {
    %x = tile.load %v[%k, %zero : i64, i64] steps [0, 1] {tile.vector = array<i64: 1, 8>} : !matrix -> !h
    %d = tile.dot %x, %x, %sum {plan = #plan} : !h, !h -> !f
    scf.yield %d : !f
  }
  tile.store %last to %c[%zero, %zero : i64, i64] steps [0, 1] : !f -> !out
  return
}

// A computed left operand that is in its fragments stays there.
// CHECK-LABEL: @unaligned
// CHECK: tile.copy "threads" {{.*}} to %[[B:[0-9]+]] {{.*}}along = 0
// CHECK: %[[A:.*]] = tile.splat {{.*}}f16
// CHECK: tile.mma %[[A]], %[[B]]
func.func @unaligned(%v: !matrix, %c: !out, %i: i64, %h: f16, %s: f32) attributes {tile.warps = 1} {
  %x = tile.load %v[%i, %i : i64, i64] steps [1, 0] {tile.vector = array<i64: 0, 1>} : !matrix -> !h
  %a = tile.splat %h : f16 -> !h
  %sum = tile.splat %s : f32 -> !f
  %d = tile.dot %a, %x, %sum {plan = #plan} : !h, !h -> !f
  tile.store %d to %c[%i, %i : i64, i64] steps [0, 1] : !f -> !out
  return
}

// A copy fills with zeros, so any other value must pass through registers.
// CHECK-LABEL: @other_value
// CHECK: %[[X:.*]] = tile.load {{.*}} other(
// CHECK: tile.write_shared %[[X]]
func.func @other_value(%v: !matrix, %c: !out, %i: i64, %h: f16, %s: f32) attributes {tile.warps = 1} {
  %a = tile.splat %h : f16 -> !h
  %x = tile.load %v[%i, %i : i64, i64] steps [0, 1] other(%a : !h) : !matrix -> !h
  %sum = tile.splat %s : f32 -> !f
  %d = tile.dot %a, %x, %sum {plan = #plan} : !h, !h -> !f
  tile.store %d to %c[%i, %i : i64, i64] steps [0, 1] : !f -> !out
  return
}

// What no dot takes stays in registers.
// CHECK-LABEL: @no_dot
// CHECK-NEXT: %[[X:.*]] = tile.load
// CHECK-NEXT: tile.store %[[X]]
// CHECK-NOT: tma
func.func @no_dot(%v: !matrix {tile.aligned = 16}, %i: i64) attributes {tile.small, tile.warps = 1} {
  %x = tile.load %v[%i, %i : i64, i64] steps [0, 1] : !matrix -> !h
  tile.store %x to %v[%i, %i : i64, i64] steps [0, 1] : !h -> !matrix
  return
}
