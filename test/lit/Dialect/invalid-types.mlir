// Types and layouts that no op takes.

// RUN: tilec-opt %s --split-input-file --verify-diagnostics

func.func @k() {
  // expected-error @+1 {{arange has an element type that tiles cannot hold}}
  %0 = tile.arange : tensor<8xi7>
  return
}

// -----

func.func @k(%v: !tile.view<?xf128>) {
  // expected-error @+1 {{dim has an element type that tiles cannot hold}}
  %0 = tile.dim %v, 0 : !tile.view<?xf128>
  return
}

// -----

func.func @k(%v: !tile.view<?xui8>) {
  // expected-error @+1 {{dim has an element type that tiles cannot hold}}
  %0 = tile.dim %v, 0 : !tile.view<?xui8>
  return
}

// -----

func.func @k(%v: !tile.view<?x!tile.ptr<i8>>) {
  // expected-error @+1 {{dim has an element type that tiles cannot hold}}
  %0 = tile.dim %v, 0 : !tile.view<?x!tile.ptr<i8>>
  return
}

// -----

func.func @k(%v: !tile.view<1x1x1x1x1x?xf32>) {
  // expected-error @+1 {{views have 1 to 5 axes, but got 6}}
  %0 = tile.dim %v, 5 : !tile.view<1x1x1x1x1x?xf32>
  return
}

// -----

func.func @k(%x: f32) {
  // expected-error @+1 {{tiles have 1 to 16 axes, but got 17}}
  %0 = tile.splat %x : f32 -> tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>
  return
}

// -----

func.func @k(%x: f32) {
  // expected-error @+1 {{have 1 to 16 axes, but got 0}}
  %0 = tile.splat %x : f32 -> tensor<f32>
  return
}

// -----

func.func @k(%x: f32) {
  // expected-error @+1 {{a tile cannot be empty, but got 4x0}}
  %0 = tile.splat %x : f32 -> tensor<4x0xf32>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{a shared buffer is a matrix}}
  %0 = tile.alloc : !tile.shared<64xf16, along = 0, swizzle = 16>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{a shared buffer is a matrix}}
  %0 = tile.alloc : !tile.shared<24x64xf16, along = 1, swizzle = 16>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{a shared buffer is a matrix}}
  %0 = tile.alloc : !tile.shared<8x64xf16, along = 2, swizzle = 16>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{got 48 for rows of 128 bytes}}
  %0 = tile.alloc : !tile.shared<8x64xf16, along = 1, swizzle = 48>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{got 8 for rows of 128 bytes}}
  %0 = tile.alloc : !tile.shared<8x64xf16, along = 1, swizzle = 8>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{got 256 for rows of 256 bytes}}
  %0 = tile.alloc : !tile.shared<8x64xf32, along = 1, swizzle = 256>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{got 32 for rows of 16 bytes}}
  %0 = tile.alloc : !tile.shared<8x64xf16, along = 0, swizzle = 32>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{encoding must be a #tile.layout}}
  %0 = tile.arange : tensor<32xi32, "blocked">
  return
}

// -----

#line = #tile.layout<registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
func.func @k() {
  // expected-error @+1 {{needs sizes that are powers of two}}
  %0 = tile.arange : tensor<24xi32, #line>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{5 entries for lanes}}
  %0 = tile.arange : tensor<16xi32, #tile.layout<registers = [], lanes = [[1], [2], [4], [8]], warps = []>>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{at most 9 for warps}}
  %0 = tile.arange : tensor<32xi32, #tile.layout<registers = [], lanes = [[1], [2], [4], [8], [16]], warps = [[0], [0], [0], [0], [0], [0], [0], [0], [0], [0]]>>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{must be a coordinate in the tile}}
  %0 = tile.arange : tensor<16xi32, #tile.layout<registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{must be a coordinate in the tile}}
  %0 = tile.arange : tensor<32xi32, #tile.layout<registers = [], lanes = [[1, 0], [2], [4], [8], [16]], warps = []>>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{zero or a bit of its own}}
  %0 = tile.arange : tensor<32xi32, #tile.layout<registers = [], lanes = [[3], [2], [4], [8], [16]], warps = []>>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{zero or a bit of its own}}
  %0 = tile.arange : tensor<32xi32, #tile.layout<registers = [[4]], lanes = [[1], [2], [4], [8], [16]], warps = []>>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{must reach every element}}
  %0 = tile.arange : tensor<64xi32, #tile.layout<registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{at most 4096 elements, but got 8192}}
  %0 = tile.arange : tensor<8192xi32, #tile.layout<registers = [[1], [2], [4], [8], [16], [32], [64], [128], [256], [512], [1024], [2048], [4096]], lanes = [[0], [0], [0], [0], [0]], warps = []>>
  return
}
