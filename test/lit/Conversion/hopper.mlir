// RUN: tilec-opt %s --tile-allocate-shared --tile-insert-barriers --convert-tile-to-llvm | FileCheck %s
// RUN: not tilec-opt %s --tile-configure=target=sm_80 --convert-tile-to-llvm 2>&1 \
// RUN:   | FileCheck %s --check-prefix=AMPERE
// AMPERE: error: sm_80 has no clusters

#group = #tile.layout<registers = [[0, 1], [0, 8], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[16, 0], [32, 0]]>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
!tall = !tile.shared<64x16xf16, along = 1, swizzle = 32>
!matrix = !tile.view<?x?xf16>
!f = tensor<64x16xf32, #group>
!out = !tile.view<?x?xf32>

// The runtime is told how to launch it, and how to build each tensor map.
// CHECK: tile.description
// CHECK-SAME: "threads 160"
// CHECK-SAME: "cluster 2"
// CHECK-SAME: "arg tensormap 2 address a.address sizes [a.size1, a.size0] strides [a.stride0 * 2] box [16, 32] swizzle 32"

// CHECK: llvm.func @k
// CHECK-COUNT-4: mbarrier.init
// CHECK: nvvm.cluster.wait
func.func @k(%v: !matrix {tile.name = "a"}, %c: !out, %i: i32, %s: f32) attributes {
    tile.cluster = 2, tile.cluster_sides = #tile.formulas<"2", "1">} {
  %ring = tile.ring "tma" slots 2
  %slots = tile.alloc {slots = 2} : !tall
  %b = tile.alloc : !buffer
  tile.specialize producer {
    // CHECK: mbarrier.try_wait
    %free = tile.ring_acquire %ring
    %to = tile.slot %slots[%free] : !tall
    // CHECK: cp.async.bulk.tensor.2d.shared::cluster.global{{.*}}multicast
    tile.copy "tma" %v[%i, %i : i32, i32] steps [0, 1] to %to in %ring {layout = #group, multicast = 0 : i64} : !matrix -> !tall
    // CHECK: mbarrier.arrive.expect_tx
    tile.ring_commit %ring
  } consumer {
    // CHECK: mbarrier.try_wait
    %full = tile.ring_wait %ring
    %a = tile.slot %slots[%full] : !tall
    %sum = tile.splat %s : f32 -> !f
    // CHECK: wgmma.fence
    // CHECK: wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16
    // CHECK: wgmma.commit_group
    // CHECK-NOT: wgmma.wait_group
    %d = tile.mma async %a, %b, %sum {plan = {unit = "wgmma", warps = [4, 1]}} : !tall, !buffer -> !f
    // The producer takes no part in a barrier.
    // CHECK: bar.sync {{.*}}, 128;
    tile.barrier
    // CHECK: wgmma.wait_group.sync.aligned 0;
    %done = tile.mma_wait %d pending 0 : !f
    // CHECK: mbarrier.arrive.shared::cluster
    tile.ring_release %ring
    // CHECK: fence.proxy.async
    // CHECK: cp.async.bulk.tensor.2d.global.shared::cta
    // CHECK: cp.async.bulk.wait_group.read 0;
    tile.store %done to %c[%i, %i : i32, i32] steps [0, 1] {tma} : !f -> !out
  }
  return
}

// A warp sends its part to the block that adds it up, and reads only its own.
// CHECK-LABEL: llvm.func @gather
// CHECK: barrier.cluster.arrive.relaxed
// CHECK-COUNT-2: st.async.shared::cluster
// CHECK: mbarrier.try_wait
// CHECK-NOT: ld.shared::cluster
// CHECK-COUNT-8: llvm.fadd
func.func @gather(%c: !out, %i: i32, %s: f32) attributes {tile.cluster = 2} {
  %part = tile.splat %s : f32 -> !f
  %holds, %total = tile.split_k_reduce %part : !f
  scf.if %holds {
    tile.store %total to %c[%i, %i : i32, i32] steps [0, 1] : !f -> !out
  }
  return
}

// A thread leaves its part past L1. To add parts up, all warps read many at once,
// and pass the sums on through shared memory.
// CHECK-LABEL: llvm.func @merge
// CHECK-COUNT-2: st.global.cg.v4.b32
// CHECK-COUNT-16: ld.global.cg.v4.b32
// CHECK: llvm.store {{.*}} !llvm.ptr<3>
// CHECK: nvvm.barrier0
// CHECK-COUNT-2: ld.shared.v4.b32
func.func @merge(%c: !out, %i: i32, %at: i64, %s: f32) {
  %part = tile.splat %s : f32 -> !f
  tile.split_k_store %part to %at[%i] : !f
  %holds, %total = tile.split_k_sum %at[%i, %i] warps [%i, %i] : !f
  tile.store %total to %c[%i, %i : i32, i32] steps [0, 1] : !f -> !out
  return
}

// Two warpgroups and a producer's. Each warpgroup's turn has an mbarrier.
// CHECK-LABEL: llvm.func @ping_pong
// CHECK-SAME: nvvm.reqntid = array<i32: 384, 1, 1>
// CHECK-COUNT-6: mbarrier.init
// CHECK: setmaxnreg.dec
// CHECK: setmaxnreg.inc
// CHECK: mbarrier.try_wait
// CHECK: mbarrier.arrive
func.func @ping_pong() attributes {tile.ping_pong} {
  %ring = tile.ring "tma" slots 2
  tile.specialize producer {
    %free = tile.ring_acquire %ring
  } consumer {
    %group = tile.ping_pong_id
    %count = arith.extui %group : i32 to i64
    tile.ring_skip %ring, %count
    tile.turn_wait %ring
    tile.turn_pass %ring
  }
  return
}
