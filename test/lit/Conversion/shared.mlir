// RUN: tilec-opt %s --tile-allocate-shared --tile-insert-barriers \
// RUN:   --convert-tile-to-llvm | FileCheck %s
// RUN: tilec-opt %s --tile-configure=target=sm_80 --tile-allocate-shared --tile-insert-barriers \
// RUN:   --convert-tile-to-llvm | FileCheck %s

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
#sums = #tile.layout<registers = [[0, 1], [0, 8], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = []>
#wide = #tile.layout<registers = [], lanes = [[1], [2], [4], [8], [16]], warps = [[32]]>
#narrow = #tile.layout<registers = [], lanes = [[2], [4], [8], [16], [32]], warps = [[1]]>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
!matrix = !tile.view<?x?xf16>
!h = tensor<16x16xf16, #sums>
!f = tensor<16x16xf32, #sums>
!out = !tile.view<?x?xf32>

// CHECK-LABEL: llvm.func @reduce
// CHECK-COUNT-5: nvvm.shfl.sync bfly
// CHECK: llvm.store {{.*}}ptr<3>
// CHECK: nvvm.barrier0
// CHECK: llvm.load {{.*}}ptr<3>
func.func @reduce(%p: !tile.ptr<i32>) attributes {tile.warps = 2} {
  %x = tile.arange : tensor<64xi32, #wide>
  %s = tile.reduce "muli" %x axis 0 : tensor<64xi32, #wide> -> i32
  tile.store %s to %p[%s : i32] steps [-1] : i32 -> !tile.ptr<i32>
  return
}

// CHECK-LABEL: llvm.func @whole_warp
// CHECK-NOT: nvvm.shfl
// CHECK: redux.sync.add.s32
// CHECK: llvm.store {{.*}}ptr<3>
// CHECK: nvvm.barrier0
// CHECK: llvm.load {{.*}}ptr<3>
func.func @whole_warp(%p: !tile.ptr<i32>) attributes {tile.warps = 2} {
  %x = tile.arange : tensor<64xi32, #wide>
  %s = tile.reduce "addi" %x axis 0 : tensor<64xi32, #wide> -> i32
  tile.store %s to %p[%s : i32] steps [-1] : i32 -> !tile.ptr<i32>
  return
}

// CHECK-LABEL: llvm.func @convert
// CHECK: llvm.store {{.*}}ptr<3>
// CHECK: nvvm.barrier0
// CHECK: llvm.load {{.*}}ptr<3>
// CHECK: nvvm.barrier0
func.func @convert(%p: !tile.ptr<i32>, %i: i64) attributes {tile.warps = 2} {
  %x = tile.arange : tensor<64xi32, #wide>
  %y = tile.convert_layout %x : tensor<64xi32, #wide> -> tensor<64xi32, #narrow>
  tile.barrier
  tile.store %y to %p[%i : i64] steps [0] : tensor<64xi32, #narrow> -> !tile.ptr<i32>
  return
}

// CHECK-LABEL: llvm.func @buffers
// CHECK: ld.global.b16
// CHECK: llvm.store {{.*}}ptr<3>
// CHECK: ldmatrix
// CHECK: {{stmatrix|llvm.store}}
func.func @buffers(%v: !matrix, %i: i64) attributes {tile.warps = 1} {
  %b = tile.alloc : !buffer
  tile.copy "threads" %v[%i, %i : i64, i64] steps [0, 1] to %b {layout = #square} : !matrix -> !buffer
  %x = tile.read_shared %b : !buffer -> !h
  tile.write_shared %x to %b : !h -> !buffer
  return
}

// CHECK-LABEL: llvm.func @async_ring
// CHECK: cp.async.ca.shared.global
// CHECK: nvvm.cp.async.commit.group
// CHECK: cp.async.wait_group 1;
// CHECK: ldmatrix{{.*}}.trans
// CHECK-COUNT-2: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
// CHECK-NOT: mma.sync
func.func @async_ring(%v: !matrix, %c: !out, %i: i64, %s: f32) attributes {tile.warps = 1} {
  %ring = tile.ring "async" slots 3
  %slots = tile.alloc {slots = 3} : !buffer
  %free = tile.ring_acquire %ring
  %to = tile.slot %slots[%free] : !buffer
  tile.copy "async" %v[%i, %i : i64, i64] steps [0, 1] to %to in %ring {layout = #sums, tile.vector = array<i64: 1, 2>} : !matrix -> !buffer
  tile.ring_commit %ring
  %full = tile.ring_wait %ring
  %b = tile.slot %slots[%full] : !buffer
  %sum = tile.splat %s : f32 -> !f
  %d = tile.mma %b, %b, %sum {plan = {unit = "mma.sync", warps = [1, 1]}} : !buffer, !buffer -> !f
  tile.store %d to %c[%i, %i : i64, i64] steps [0, 1] : !f -> !out
  return
}

#one = #tile.layout<registers = [], lanes = [[0, 0], [0, 0], [0, 0], [0, 0], [0, 0]], warps = []>
!small = !tile.shared<1x1xf32, along = 1, swizzle = 16>

// CHECK-LABEL: llvm.func @multiply_add
// CHECK: llvm.intr.fma
func.func @multiply_add(%c: !out, %i: i64, %s: f32) attributes {tile.warps = 1} {
  %b = tile.alloc : !small
  %sum = tile.splat %s : f32 -> tensor<1x1xf32, #one>
  %d = tile.mma %b, %b, %sum {plan = {unit = "fma", warps = [1, 1]}} : !small, !small -> tensor<1x1xf32, #one>
  tile.store %d to %c[%i, %i : i64, i64] steps [0, 1] : tensor<1x1xf32, #one> -> !out
  return
}
