// A pass that lacks what it needs names the place, and the pass to run. In hand-written IR the
// properties that can be seen need not be listed, and listing them does not help.

// RUN: split-file %s %t
// RUN: tilec-opt %t/untiled.mlir --tile-narrow --split-input-file --verify-diagnostics
// RUN: tilec-opt %t/untiled.mlir --tile-trim --split-input-file --verify-diagnostics
// RUN: tilec-opt %t/untiled.mlir --tile-layout --split-input-file --verify-diagnostics
// RUN: tilec-opt %t/laid-out.mlir --tile-trim --split-input-file --verify-diagnostics
// RUN: tilec-opt %t/laid-out.mlir --tile-layout --split-input-file --verify-diagnostics
// RUN: tilec-opt %t/no-layout.mlir --tile-promote-shared --split-input-file --verify-diagnostics
// RUN: tilec-opt %t/no-layout.mlir --tile-pipeline --split-input-file --verify-diagnostics
// RUN: tilec-opt %t/no-layout.mlir --convert-tile-to-llvm --split-input-file --verify-diagnostics
// RUN: tilec-opt %t/lowering.mlir --convert-tile-to-llvm --split-input-file --verify-diagnostics

//--- untiled.mlir
func.func @k(%n: i64) {
  // expected-error @+1 {{needs tiles whose sizes are powers of two}}
  %x = tile.arange sizes [%n] : tensor<?xi64>
  return
}

// -----

func.func @k() attributes {tile.properties = ["tiled"]} {
  // expected-error @+1 {{needs tiles whose sizes are powers of two}}
  %x = tile.arange : tensor<24xi32>
  return
}

// -----

func.func @k(%s: f32) {
  %x = tile.splat %s : f32 -> tensor<8x8xf32>
  // expected-error @+1 {{an instruction for each dot; run --tile-tiling first}}
  %y = tile.dot %x, %x, %x : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
  return
}

//--- laid-out.mlir
#line = #tile.layout<registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
// expected-error @+1 {{comes too late: this kernel has been through --tile-layout}}
func.func @k() {
  %x = tile.arange : tensor<32xi32, #line>
  return
}

// -----

// expected-error @+1 {{comes too late}}
func.func @k() attributes {tile.properties = ["laid_out"]} {
  return
}

//--- no-layout.mlir
func.func @k() attributes {tile.properties = ["laid_out"]} {
  // expected-error @+1 {{needs a layout for the kernel's warps on every tile; run --tile-layout first}}
  %x = tile.arange : tensor<32xi32>
  return
}

// -----

#one_warp = #tile.layout<registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
func.func @k() attributes {tile.warps = 4} {
  // expected-error @+1 {{needs a layout for the kernel's warps}}
  %x = tile.arange : tensor<32xi32, #one_warp>
  return
}

//--- lowering.mlir
#sums = #tile.layout<registers = [[0, 1], [0, 8], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = []>
func.func @k(%s: f16) attributes {tile.warps = 1} {
  %x = tile.splat %s : f16 -> tensor<16x16xf16, #sums>
  %c = tile.cast %x : tensor<16x16xf16, #sums> -> tensor<16x16xf32, #sums>
  // expected-error @+1 {{run --tile-promote-shared first}}
  %0 = tile.dot %x, %x, %c : tensor<16x16xf16, #sums>, tensor<16x16xf16, #sums> -> tensor<16x16xf32, #sums>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{run --tile-schedule first}}
  %0 = tile.program_id 0
  return
}

// -----

// expected-error @+1 {{run --tile-allocate-shared first}}
func.func @k() attributes {tile.shared = 0} {
  return
}

// -----

// expected-error @+1 {{--convert-tile-to-llvm needs barriers between accesses that could race; run --tile-insert-barriers first}}
func.func @k() attributes {tile.properties = ["allocated"]} {
  return
}

// -----

// expected-error @+1 {{there is no property 'synchronised'}}
func.func @k() attributes {tile.properties = ["allocated", "synchronised"]} {
  return
}
