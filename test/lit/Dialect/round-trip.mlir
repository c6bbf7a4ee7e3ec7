// Every op, type and attribute prints as it was written, through the custom
// form, the generic form and bytecode.

// RUN: tilec-opt %s | tilec-opt | FileCheck %s
// RUN: tilec-opt %s --mlir-print-op-generic | tilec-opt | FileCheck %s
// RUN: tilec-opt %s --emit-bytecode | tilec-opt | FileCheck %s

// CHECK{LITERAL}: #layout = #tile.layout<registers = [[0, 1], [0, 8], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = []>
#layout = #tile.layout<registers = [[0, 1], [0, 8], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = []>

// CHECK-LABEL: @grid(
func.func @grid(%v: !tile.view<?x64xf16>, %i: i64, %c: i1) {
  // CHECK-NEXT: tile.program_id 0
  %a = tile.program_id 0
  // CHECK-NEXT: tile.num_programs 2
  %b = tile.num_programs 2
  // CHECK-NEXT: tile.block_id 1
  %d = tile.block_id 1
  // CHECK-NEXT: tile.launch_value "cdiv(M, 8)" : i32
  %e = tile.launch_value "cdiv(M, 8)" : i32
  // CHECK-NEXT: tile.dim %{{.+}}, 1 : !tile.view<?x64xf16>
  %f = tile.dim %v, 1 : !tile.view<?x64xf16>
  // CHECK-NEXT: tile.subview %{{.+}}[%{{.+}}, %{{.+}}] axes [1] sizes[%{{.+}}] : !tile.view<?x64xf16> -> !tile.view<?xf16>
  %g = tile.subview %v[%a, %b] axes [1] sizes[%i] : !tile.view<?x64xf16> -> !tile.view<?xf16>
  // CHECK-NEXT: tile.assume %{{.+}}
  tile.assume %c
  return
}

// CHECK-LABEL: @shapes(
func.func @shapes(%n: i64, %x: f32) {
  // CHECK-NEXT: tile.arange : tensor<24xi32>
  %a = tile.arange : tensor<24xi32>
  // CHECK-NEXT: tile.arange sizes[%{{.+}}] : tensor<?xi64>
  %b = tile.arange sizes[%n] : tensor<?xi64>
  // CHECK-NEXT: tile.splat %{{.+}} : f32 -> tensor<1x8xf32>
  %c = tile.splat %x : f32 -> tensor<1x8xf32>
  // CHECK-NEXT: tile.splat %{{.+}} sizes[%{{.+}}] : f32 -> tensor<?xf32>
  %d = tile.splat %x sizes[%n] : f32 -> tensor<?xf32>
  // CHECK-NEXT: tile.broadcast %{{.+}} sizes[%{{.+}}] : tensor<1x8xf32> -> tensor<?x8xf32>
  %e = tile.broadcast %c sizes[%n] : tensor<1x8xf32> -> tensor<?x8xf32>
  // CHECK-NEXT: tile.reshape %{{.+}} : tensor<1x8xf32> -> tensor<2x4xf32>
  %f = tile.reshape %c : tensor<1x8xf32> -> tensor<2x4xf32>
  // CHECK-NEXT: tile.transpose %{{.+}} order [1, 0] : tensor<2x4xf32> -> tensor<4x2xf32>
  %g = tile.transpose %f order [1, 0] : tensor<2x4xf32> -> tensor<4x2xf32>
  // CHECK-NEXT: tile.cast %{{.+}} : tensor<4x2xf32> -> tensor<4x2xf8E4M3FN>
  %h = tile.cast %g : tensor<4x2xf32> -> tensor<4x2xf8E4M3FN>
  // CHECK-NEXT: tile.cast unsigned %{{.+}} : i64 -> bf16
  %i = tile.cast unsigned %n : i64 -> bf16
  // CHECK-NEXT: tile.reduce "maxnumf" %{{.+}} axis 1 : tensor<4x2xf32> -> tensor<4xf32>
  %j = tile.reduce "maxnumf" %g axis 1 : tensor<4x2xf32> -> tensor<4xf32>
  // CHECK-NEXT: tile.reduce "xori" %{{.+}} axis 0 : tensor<24xi32> -> i32
  %k = tile.reduce "xori" %a axis 0 : tensor<24xi32> -> i32
  return
}

// CHECK-LABEL: @dots(
func.func @dots(%a: tensor<4x4xi8>, %s: tensor<4x4xi32>, %f: tensor<4x4xf32>) {
  // CHECK-NEXT: tile.dot unsigned %{{.+}}, %{{.+}}, %{{.+}} : tensor<4x4xi8>, tensor<4x4xi8> -> tensor<4x4xi32>
  %b = tile.dot unsigned %a, %a, %s : tensor<4x4xi8>, tensor<4x4xi8> -> tensor<4x4xi32>
  // CHECK-NEXT: tile.dot %{{.+}}, %{{.+}}, %{{.+}} {plan = {unit = "fma", warps = [1, 2]}, precision = "tf32"} : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32>
  %c = tile.dot %f, %f, %f {plan = {unit = "fma", warps = [1, 2]}, precision = "tf32"} : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32>
  return
}

// CHECK-LABEL: @accesses(
func.func @accesses(%v: !tile.view<?x64xf16>, %p: !tile.ptr<i1>, %i: i64, %rows: tensor<8xi32>) {
  // CHECK-NEXT: tile.load %{{.+}}[%{{.+}} : tensor<8xi32>] steps [-1] : !tile.ptr<i1> -> tensor<8xi1>
  %m = tile.load %p[%rows : tensor<8xi32>] steps [-1] : !tile.ptr<i1> -> tensor<8xi1>
  // CHECK-NEXT: tile.load %{{.+}}[%{{.+}}, %{{.+}} : i64, i64] steps [-1, 0] {tile.vector = array<i64: 0, 8>} : !tile.view<?x64xf16> -> tensor<8xf16>
  %a = tile.load %v[%i, %i : i64, i64] steps [-1, 0] {tile.vector = array<i64: 0, 8>} : !tile.view<?x64xf16> -> tensor<8xf16>
  // CHECK-NEXT: tile.load %{{.+}}[%{{.+}}, %{{.+}} : tensor<8xi32>, i64] steps [-1, -1] mask(%{{.+}} : tensor<8xi1>) other(%{{.+}} : tensor<8xf16>) : !tile.view<?x64xf16> -> tensor<8xf16>
  %b = tile.load %v[%rows, %i : tensor<8xi32>, i64] steps [-1, -1] mask(%m : tensor<8xi1>) other(%a : tensor<8xf16>) : !tile.view<?x64xf16> -> tensor<8xf16>
  // CHECK-NEXT: tile.load %{{.+}}[%{{.+}}, %{{.+}} : i64, i64] steps [0, -1] sizes[%{{.+}}] : !tile.view<?x64xf16> -> tensor<?xf16>
  %c = tile.load %v[%i, %i : i64, i64] steps [0, -1] sizes[%i] : !tile.view<?x64xf16> -> tensor<?xf16>
  // CHECK-NEXT: tile.store %{{.+}} to %{{.+}}[%{{.+}}, %{{.+}} : i64, i64] steps [-1, 0] mask(%{{.+}} : tensor<8xi1>) : tensor<8xf16> -> !tile.view<?x64xf16>
  tile.store %b to %v[%i, %i : i64, i64] steps [-1, 0] mask(%m : tensor<8xi1>) : tensor<8xf16> -> !tile.view<?x64xf16>
  return
}

// CHECK-LABEL: @buffers(
func.func @buffers(%v: !tile.view<?x64xf16>, %i: i32, %m: tensor<16x16xi1, #layout>, %s: tensor<16x16xf32, #layout>) {
  // CHECK-NEXT: tile.alloc {exclusive, slots = 3 : i64, tile.offset = 0 : i64} : !tile.shared<16x16xf16, along = 1, swizzle = 32>
  %a = tile.alloc {exclusive, slots = 3 : i64, tile.offset = 0 : i64} : !tile.shared<16x16xf16, along = 1, swizzle = 32>
  // CHECK-NEXT: tile.slot %{{.+}}[%{{.+}}] : !tile.shared<16x16xf16, along = 1, swizzle = 32>
  %b = tile.slot %a[%i] : !tile.shared<16x16xf16, along = 1, swizzle = 32>
  // CHECK-NEXT: tile.copy "async" %{{.+}}[%{{.+}}, %{{.+}} : i32, i32] steps [0, 1] mask(%{{.+}} : tensor<16x16xi1, #layout>) to %{{.+}} {layout = #layout} : !tile.view<?x64xf16> -> !tile.shared<16x16xf16, along = 1, swizzle = 32>
  tile.copy "async" %v[%i, %i : i32, i32] steps [0, 1] mask(%m : tensor<16x16xi1, #layout>) to %b {layout = #layout} : !tile.view<?x64xf16> -> !tile.shared<16x16xf16, along = 1, swizzle = 32>
  // CHECK-NEXT: tile.barrier
  tile.barrier
  // CHECK-NEXT: tile.read_shared %{{.+}} : !tile.shared<16x16xf16, along = 1, swizzle = 32> -> tensor<16x16xf16, #layout>
  %c = tile.read_shared %b : !tile.shared<16x16xf16, along = 1, swizzle = 32> -> tensor<16x16xf16, #layout>
  // CHECK-NEXT: tile.convert_layout %{{.+}} : tensor<16x16xf16, #layout> -> tensor<16x16xf16, #layout>
  %d = tile.convert_layout %c : tensor<16x16xf16, #layout> -> tensor<16x16xf16, #layout>
  // CHECK-NEXT: tile.write_shared %{{.+}} to %{{.+}} : tensor<16x16xf16, #layout> -> !tile.shared<16x16xf16, along = 1, swizzle = 32>
  tile.write_shared %d to %b : tensor<16x16xf16, #layout> -> !tile.shared<16x16xf16, along = 1, swizzle = 32>
  // CHECK-NEXT: tile.mma %{{.+}}, %{{.+}}, %{{.+}} {plan = {unit = "mma.sync", warps = [1, 1]}} : tensor<16x16xf16, #layout>, !tile.shared<16x16xf16, along = 1, swizzle = 32> -> tensor<16x16xf32, #layout>
  %e = tile.mma %c, %b, %s {plan = {unit = "mma.sync", warps = [1, 1]}} : tensor<16x16xf16, #layout>, !tile.shared<16x16xf16, along = 1, swizzle = 32> -> tensor<16x16xf32, #layout>
  // CHECK-NEXT: tile.mma async %{{.+}}, %{{.+}}, %{{.+}} {plan = {unit = "mma.sync", warps = [1, 1]}} : !tile.shared<16x16xf16, along = 1, swizzle = 32>, !tile.shared<16x16xf16, along = 1, swizzle = 32> -> tensor<16x16xf32, #layout>
  %f = tile.mma async %a, %b, %e {plan = {unit = "mma.sync", warps = [1, 1]}} : !tile.shared<16x16xf16, along = 1, swizzle = 32>, !tile.shared<16x16xf16, along = 1, swizzle = 32> -> tensor<16x16xf32, #layout>
  // CHECK-NEXT: tile.mma_wait %{{.+}} pending 1 : tensor<16x16xf32, #layout>
  %g = tile.mma_wait %f pending 1 : tensor<16x16xf32, #layout>
  // CHECK-NEXT: tile.split_k_reduce %{{.+}} : tensor<16x16xf32, #layout>
  %holds, %h = tile.split_k_reduce %g : tensor<16x16xf32, #layout>
  return
}

// CHECK-LABEL: @rings(
func.func @rings(%n: i64, %v: !tile.view<?x64xf16>, %b: !tile.shared<16x16xf16, along = 1, swizzle = 32>) {
  // CHECK-NEXT: tile.ring "async" slots 2
  %q = tile.ring "async" slots 2
  // CHECK-NEXT: tile.ring_commit %{{.+}}
  tile.ring_commit %q
  // CHECK-NEXT: tile.ring "tma" slots 4
  %r = tile.ring "tma" slots 4
  // CHECK-NEXT: tile.specialize producer {
  tile.specialize producer {
    // CHECK-NEXT: tile.ring_acquire %{{.+}}
    %i = tile.ring_acquire %r
    // CHECK-NEXT: tile.copy "tma" %{{.+}}[%{{.+}}, %{{.+}} : i32, i32] steps [0, 1] to %{{.+}} in %{{.+}} {layout = #layout, multicast = 0 : i64} : !tile.view<?x64xf16> -> !tile.shared<16x16xf16, along = 1, swizzle = 32>
    tile.copy "tma" %v[%i, %i : i32, i32] steps [0, 1] to %b in %r {layout = #layout, multicast = 0 : i64} : !tile.view<?x64xf16> -> !tile.shared<16x16xf16, along = 1, swizzle = 32>
  // CHECK-NEXT: } consumer {
  } consumer {
    // CHECK-NEXT: tile.ring_wait %{{.+}}
    %j = tile.ring_wait %r
    // CHECK-NEXT: tile.ring_release %{{.+}}
    tile.ring_release %r
    // CHECK-NEXT: tile.ping_pong_id
    %t = tile.ping_pong_id
    // CHECK-NEXT: tile.ring_skip %{{.+}}, %{{.+}}
    tile.ring_skip %r, %n
    // CHECK-NEXT: tile.turn_wait %{{.+}}
    tile.turn_wait %r
    // CHECK-NEXT: tile.turn_pass %{{.+}}
    tile.turn_pass %r
  // CHECK-NEXT: }
  }
  return
}
