// The passes' own errors. Each names its place, and the mend.

// RUN: split-file %s %t
// RUN: tilec-opt %t/tiling.mlir --tile-tiling --split-input-file --verify-diagnostics
// RUN: tilec-opt %t/narrow.mlir --tile-narrow --verify-diagnostics
// RUN: tilec-opt %t/layout.mlir --tile-layout --split-input-file --verify-diagnostics
// RUN: tilec-opt %t/promote.mlir --tile-promote-shared --verify-diagnostics
// RUN: tilec-opt %t/no-layout.mlir --tile-promote-shared --verify-diagnostics
// RUN: tilec-opt %t/no-layout.mlir --tile-schedule --verify-diagnostics
// RUN: tilec-opt %t/no-layout.mlir --tile-specialize --verify-diagnostics
// RUN: tilec-opt %t/no-layout.mlir --tile-pipeline --verify-diagnostics
// RUN: tilec-opt %t/no-layout.mlir --tile-allocate-shared --verify-diagnostics
// RUN: tilec-opt %t/no-layout.mlir --tile-insert-barriers --verify-diagnostics
// RUN: tilec-opt %t/allocate.mlir --tile-allocate-shared --verify-diagnostics
// RUN: tilec-opt %t/barriers.mlir --tile-insert-barriers --verify-diagnostics

//--- tiling.mlir
func.func @k(%p: !tile.ptr<i8>, %i: i64) attributes {tile.warps = 1} {
  // expected-error @+1 {{use smaller tiles in a loop, or more warps}}
  %x = tile.load %p[%i : i64] steps [0] : !tile.ptr<i8> -> tensor<256x256xi8>
  tile.store %x to %p[%i : i64] steps [0] : tensor<256x256xi8> -> !tile.ptr<i8>
  return
}

// -----

func.func @k() {
  %n = tile.program_id 0
  // expected-error @+1 {{the length of this tile must follow from the kernel's parameters}}
  %x = tile.arange sizes [%n] : tensor<?xi32>
  return
}

//--- narrow.mlir
func.func @k(%n: i64) {
  // expected-error @+1 {{run --tile-tiling before --tile-narrow}}
  %x = tile.arange sizes [%n] : tensor<?xi64>
  return
}

//--- layout.mlir
func.func @k() {
  // expected-error @+1 {{run --tile-tiling before --tile-layout}}
  %x = tile.arange : tensor<24xi32>
  return
}

// -----

func.func @k(%s: f32) {
  %x = tile.splat %s : f32 -> tensor<8x8xf32>
  // expected-error @+1 {{run --tile-tiling before --tile-layout}}
  %y = tile.dot %x, %x, %x : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
  return
}

// -----

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
func.func @k(%s: f32) {
  // expected-error @+1 {{this tile has a layout already}}
  %x = tile.splat %s : f32 -> tensor<16x16xf32, #square>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{'arith.constant' cannot give a tile on a GPU}}
  %x = arith.constant dense<[1, 2]> : tensor<2xi32>
  return
}

//--- promote.mlir
func.func @k(%s: f32) {
  %x = tile.splat %s : f32 -> tensor<8x8xf32>
  // expected-error @+1 {{run --tile-layout before --tile-promote-shared}}
  %y = tile.dot %x, %x, %x : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
  return
}

//--- no-layout.mlir
func.func @k() attributes {tile.shared = 0} {
  // expected-error @+1 {{needs a layout for 4 warps; run --tile-layout}}
  %x = tile.arange : tensor<32xi32>
  return
}

//--- allocate.mlir
func.func @k() {
  // expected-error @+1 {{needs 262144 bytes of shared memory, and sm_90a has 232448: 262144 for the 256x256 tile}}
  %b = tile.alloc : !tile.shared<256x256xf32, along = 1, swizzle = 128>
  return
}

//--- barriers.mlir
// expected-error @+1 {{run --tile-allocate-shared before --tile-insert-barriers}}
func.func @k() {
  return
}
