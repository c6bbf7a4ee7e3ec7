// The passes' own errors. Each names its place, and the mend.

// RUN: split-file %s %t
// RUN: tilec-opt %t/tiling.mlir --tile-tiling --split-input-file --verify-diagnostics
// RUN: tilec-opt %t/layout.mlir --tile-layout --verify-diagnostics
// RUN: tilec-opt %t/allocate.mlir --tile-allocate-shared --verify-diagnostics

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

//--- layout.mlir
func.func @k() {
  // expected-error @+1 {{'arith.constant' cannot give a tile on a GPU}}
  %x = arith.constant dense<[1, 2]> : tensor<2xi32>
  return
}

//--- allocate.mlir
func.func @k() {
  // expected-error @+1 {{needs 262144 bytes of shared memory, and sm_90a has 232448: line 3 takes 262144 bytes for a tile of 256x256 elements}}
  %b = tile.alloc : !tile.shared<256x256xf32, along = 1, swizzle = 128>
  return
}
