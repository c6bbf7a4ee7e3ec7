// RUN: tilec-opt %s --tile-allocate-shared --tile-insert-barriers \
// RUN:   --convert-tile-to-llvm | FileCheck %s
// RUN: tilec-opt %s --tile-configure=target=sm_80 --tile-allocate-shared --tile-insert-barriers \
// RUN:   --convert-tile-to-llvm | FileCheck %s

#pairs = #tile.layout<registers = [[1]], lanes = [[2], [4], [8], [16], [32]], warps = []>
#row = #tile.layout<registers = [[0, 1]], lanes = [[0, 2], [0, 4], [0, 8], [0, 16], [0, 32]], warps = []>
#rows = #tile.layout<registers = [[0, 1], [1, 0]], lanes = [[0, 2], [0, 4], [0, 8], [0, 16], [0, 32]], warps = []>
#columns = #tile.layout<registers = [[0, 1], [1, 0]], lanes = [[2, 0], [4, 0], [8, 0], [16, 0], [32, 0]], warps = []>
!t = tensor<64xf32, #pairs>
!p = !tile.ptr<f32>

// One instruction for each register.
// CHECK-LABEL: llvm.func @elementwise
// CHECK-SAME: nvvm.reqntid = array<i32: 32, 1, 1>
// CHECK: ld.global.v2.b32
// CHECK-COUNT-2: llvm.fadd
// CHECK-NOT: llvm.fadd
// CHECK-COUNT-2: __nv_logf
// CHECK: cvt.rn.bf16x2.f32
// CHECK: st.global.b32
func.func @elementwise(%p: !p, %q: !tile.ptr<bf16>, %i: i64, %s: f32) attributes {tile.warps = 1} {
  %true = arith.constant true
  tile.assume %true
  %x = tile.load %p[%i : i64] steps [0] {tile.vector = array<i64: 0, 2>} : !p -> !t
  %y = tile.splat %s : f32 -> !t
  %sum = arith.addf %x, %y : !t
  %log = math.log %sum : !t
  %z = tile.cast %log : !t -> tensor<64xbf16, #pairs>
  tile.store %z to %q[%i : i64] steps [0] {tile.vector = array<i64: 0, 2>} : tensor<64xbf16, #pairs> -> !tile.ptr<bf16>
  return
}

// Shape ops only rename registers: a, b becomes a, a, b, b.
// CHECK-LABEL: llvm.func @shapes
// CHECK-NOT: {{shfl|shared\.}}
// CHECK: st.global.b32{{.*}}, %[[A:[0-9]+]] :
// CHECK: st.global.b32{{.*}}, %[[A]] :
// CHECK: st.global.b32{{.*}}, %[[B:[0-9]+]] :
// CHECK: st.global.b32{{.*}}, %[[B]] :
func.func @shapes(%p: !tile.ptr<i32>, %i: i64) attributes {tile.warps = 1} {
  %x = tile.arange : tensor<64xi32, #pairs>
  %r = tile.reshape %x : tensor<64xi32, #pairs> -> tensor<1x64xi32, #row>
  %b = tile.broadcast %r : tensor<1x64xi32, #row> -> tensor<2x64xi32, #rows>
  %t = tile.transpose %b order [1, 0] : tensor<2x64xi32, #rows> -> tensor<64x2xi32, #columns>
  tile.store %t to %p[%i : i64] steps [0] : tensor<64x2xi32, #columns> -> !tile.ptr<i32>
  return
}

// A view's accesses are predicated on its edges.
// CHECK-LABEL: llvm.func @views
// CHECK-DAG: nvvm.read.ptx.sreg.ctaid.y
// CHECK-DAG: llvm.icmp "ult"
// CHECK: "@${{[0-9]}} ld.global.b32
// CHECK: "@${{[0-9]}} st.global.b32
func.func @views(%v: !tile.view<?x?xf32>) attributes {tile.warps = 1} {
  %block = tile.block_id 1
  %row = tile.launch_value "$sms" : i64
  %n = tile.dim %v, 0 : !tile.view<?x?xf32>
  %w = tile.subview %v[%row, %row] axes [1] sizes[%n] : !tile.view<?x?xf32> -> !tile.view<?xf32>
  %x = tile.load %w[%block : i32] steps [-1] : !tile.view<?xf32> -> f32
  tile.store %x to %w[%row : i64] steps [-1] : f32 -> !tile.view<?xf32>
  return
}

// CHECK-LABEL: llvm.func @control
// CHECK: ^{{.*}}(%{{.*}}: i64, %{{.*}}: f32, %{{.*}}: f32):
// CHECK: llvm.cond_br
func.func @control(%p: !p, %n: i64) attributes {tile.warps = 1} {
  %x = tile.load %p[%n : i64] steps [0] : !p -> !t
  %last = scf.for %k = %n to %n step %n iter_args(%y = %x) -> !t : i64 {
    %z = arith.mulf %y, %x : !t
    scf.yield %z : !t
  }
  tile.store %last to %p[%n : i64] steps [0] : !t -> !p
  return
}
