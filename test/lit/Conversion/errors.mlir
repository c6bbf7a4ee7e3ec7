// What the conversion refuses.

// RUN: tilec-opt %s --convert-tile-to-llvm --split-input-file --verify-diagnostics

func.func @k() {
  // expected-error @+1 {{needs a layout for 4 warps; run --tile-layout}}
  %0 = tile.arange : tensor<32xi32>
  return
}

// -----

#line = #tile.layout<registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
func.func @k() {
  // expected-error @+1 {{needs a layout for 4 warps}}
  %0 = tile.arange : tensor<32xi32, #line>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{run --tile-schedule before}}
  %0 = tile.program_id 0
  return
}

// -----

#sums = #tile.layout<registers = [[0, 1], [0, 8], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = []>
func.func @k(%s: f16) attributes {tile.warps = 1} {
  %x = tile.splat %s : f16 -> tensor<16x16xf16, #sums>
  %c = tile.cast %x : tensor<16x16xf16, #sums> -> tensor<16x16xf32, #sums>
  // expected-error @+1 {{run --tile-promote-shared before}}
  %0 = tile.dot %x, %x, %c : tensor<16x16xf16, #sums>, tensor<16x16xf16, #sums> -> tensor<16x16xf32, #sums>
  return
}

// -----

!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k() {
  // expected-error @+1 {{run --tile-allocate-shared before}}
  %0 = tile.alloc : !buffer
  return
}

// -----

!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k() attributes {tile.shared = 512} {
  // expected-error @+1 {{needs 512 bytes, aligned to 256, of the kernel's 512}}
  %0 = tile.alloc {tile.offset = 256} : !buffer
  return
}

// -----

!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k() attributes {tile.shared = 1024} {
  // expected-error @+1 {{needs 512 bytes, aligned to 256, of the kernel's 1024}}
  %0 = tile.alloc {tile.offset = 16} : !buffer
  return
}

// -----

func.func @k(%x: f8E5M2) {
  // expected-error @+1 {{'arith.addf' on these types has no lowering}}
  %0 = arith.addf %x, %x : f8E5M2
  return
}

// -----

func.func @k(%x: f32) {
  // expected-error @+1 {{'math.cbrt' on these types has no lowering}}
  %0 = math.cbrt %x : f32
  return
}

// -----

module attributes {tile.target = "sm_80"} {
  func.func @k() {
    // expected-error @+1 {{sm_80 lacks the instructions for this tile.ring}}
    %0 = tile.ring "tma" slots 2
    return
  }
}
