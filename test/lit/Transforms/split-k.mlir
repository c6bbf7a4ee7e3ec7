// RUN: tilec-opt %s --tile-configure=split=4 --tile-split-k | FileCheck %s
// RUN: tilec-opt %s --tile-plan-loops -o %t.planned
// RUN: %unchanged %t.planned --tile-configure=split=1 --tile-split-k

#group = #tile.layout<registers = [[0, 1], [0, 8], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[16, 0], [32, 0]]>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
!tall = !tile.shared<64x16xf16, along = 1, swizzle = 32>
!f = tensor<64x16xf32, #group>
#plan = {unit = "wgmma", warps = [4, 1]}
!matrix = !tile.view<?x?xf16>
!out = !tile.view<?x?xf32>

// Only the first block starts from the initial sum, and each warp stores in one block.
// CHECK: @plain_sum{{.*}}tile.cluster = 4
// CHECK: %[[RANK:.*]] = tile.cluster_rank
// CHECK: %[[IS_FIRST:.*]] = arith.cmpi eq, %[[RANK]]
// CHECK: %[[INITIAL:.*]] = arith.select %[[IS_FIRST]], {{.*}}tensor<64x16xf32
// CHECK: %[[PART:.*]] = scf.for {{.*}} = %[[INITIAL]])
// CHECK: %[[HOLDS:.*]], %[[TOTAL:.*]] = tile.split_k_reduce %[[PART]]
// CHECK-NEXT: scf.if %[[HOLDS]]
// CHECK-NEXT: tile.store %[[TOTAL]]
func.func @plain_sum(%v: !matrix, %c: !out, %n: i64, %s: f32) {
  %b = tile.alloc : !buffer
  %first = tile.splat %s : f32 -> !f
  %last = scf.for %k = %n to %n step %n iter_args(%sum = %first) -> !f : i64 {
    %a = tile.alloc : !tall
    tile.copy "tma" %v[%n, %k : i64, i64] steps [0, 1] to %a {layout = #group} : !matrix -> !tall
    %d = tile.mma %a, %b, %sum {plan = #plan} : !tall, !buffer -> !f
    scf.yield %d : !f
  }
  tile.store %last to %c[%n, %n : i64, i64] steps [0, 1] : !f -> !out
  return
}

// Parts of this do not add up to the whole.
// CHECK-LABEL: @rescaled
// CHECK-NOT: {{tile.cluster|tile.split_k_reduce}}
func.func @rescaled(%v: !matrix, %c: !out, %n: i64, %s: f32) {
  %b = tile.alloc : !buffer
  %first = tile.splat %s : f32 -> !f
  %last = scf.for %k = %n to %n step %n iter_args(%sum = %first) -> !f : i64 {
    %a = tile.alloc : !tall
    tile.copy "tma" %v[%n, %k : i64, i64] steps [0, 1] to %a {layout = #group} : !matrix -> !tall
    %d = tile.mma %a, %b, %sum {plan = #plan} : !tall, !buffer -> !f
    %scaled = arith.mulf %d, %first : !f
    scf.yield %scaled : !f
  }
  tile.store %last to %c[%n, %n : i64, i64] steps [0, 1] : !f -> !out
  return
}

// Every block of the cluster would make the first store.
// CHECK-LABEL: @stores_first
// CHECK-NOT: {{tile.cluster|tile.split_k_reduce}}
func.func @stores_first(%v: !matrix {tile.distinct}, %c: !out, %n: i64, %s: f32) {
  %b = tile.alloc : !buffer
  %first = tile.splat %s : f32 -> !f
  tile.store %first to %c[%n, %n : i64, i64] steps [0, 1] : !f -> !out
  %last = scf.for %k = %n to %n step %n iter_args(%sum = %first) -> !f : i64 {
    %a = tile.alloc : !tall
    tile.copy "tma" %v[%n, %k : i64, i64] steps [0, 1] to %a {layout = #group} : !matrix -> !tall
    %d = tile.mma %a, %b, %sum {plan = #plan} : !tall, !buffer -> !f
    scf.yield %d : !f
  }
  tile.store %last to %c[%n, %n : i64, i64] steps [0, 1] : !f -> !out
  return
}
