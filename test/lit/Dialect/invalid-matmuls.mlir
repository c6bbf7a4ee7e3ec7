// Rules of matmuls and their plans.

// RUN: tilec-opt %s --split-input-file --verify-diagnostics

func.func @k(%a: tensor<8xf32>, %b: tensor<8x8xf32>, %c: tensor<8xf32>) {
  // expected-error @+1 {{2-D tiles of fixed size, but got 8 and 8x8}}
  %0 = tile.dot %a, %b, %c : tensor<8xf32>, tensor<8x8xf32> -> tensor<8xf32>
  return
}

// -----

func.func @k(%a: tensor<8x?xf32>, %b: tensor<?x8xf32>, %c: tensor<8x8xf32>) {
  // expected-error @+1 {{2-D tiles of fixed size, but got 8x? and ?x8}}
  %0 = tile.dot %a, %b, %c : tensor<8x?xf32>, tensor<?x8xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @k(%a: tensor<8x4xf32>, %b: tensor<2x8xf32>, %c: tensor<8x8xf32>) {
  // expected-error @+1 {{equal inner sizes, but got 8x4 and 2x8}}
  %0 = tile.dot %a, %b, %c : tensor<8x4xf32>, tensor<2x8xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @k(%a: tensor<8x8xf16>, %b: tensor<8x8xf16>, %c: tensor<8x8xf16>) {
  // expected-error @+1 {{an accumulator of type f32}}
  %0 = tile.dot %a, %b, %c : tensor<8x8xf16>, tensor<8x8xf16> -> tensor<8x8xf16>
  return
}

// -----

func.func @k(%a: tensor<8x8xf64>, %b: tensor<8x8xf64>, %c: tensor<8x8xf32>) {
  // expected-error @+1 {{an accumulator of type f64}}
  %0 = tile.dot %a, %b, %c : tensor<8x8xf64>, tensor<8x8xf64> -> tensor<8x8xf32>
  return
}

// -----

func.func @k(%a: tensor<8x8xi8>, %b: tensor<8x8xi8>, %c: tensor<8x8xf32>) {
  // expected-error @+1 {{an accumulator of type i32}}
  %0 = tile.dot %a, %b, %c : tensor<8x8xi8>, tensor<8x8xi8> -> tensor<8x8xf32>
  return
}

// -----

func.func @k(%a: tensor<8x8xf16>, %b: tensor<8x8xbf16>, %c: tensor<8x8xf32>) {
  // expected-error @+1 {{dot needs equal element types}}
  %0 = tile.dot %a, %b, %c : tensor<8x8xf16>, tensor<8x8xbf16> -> tensor<8x8xf32>
  return
}

// -----

func.func @k(%a: tensor<8x4xf32>, %b: tensor<4x2xf32>, %c: tensor<2x8xf32>) {
  // expected-error @+1 {{an accumulator of shape 8x2, but got 2x8}}
  %0 = tile.dot %a, %b, %c : tensor<8x4xf32>, tensor<4x2xf32> -> tensor<2x8xf32>
  return
}

// -----

func.func @k(%a: tensor<8x8xf32>, %b: tensor<8x8xf32>, %c: tensor<8x8xf32>) {
  // expected-error @+1 {{precision must be "tf32" or "fast"}}
  %0 = tile.dot %a, %b, %c {precision = "low"} : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @k(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>, %c: tensor<16x16xf32>) {
  // expected-error @+1 {{a plan names a unit}}
  %0 = tile.dot %a, %b, %c {plan = {unit = "tcgen05", warps = [1, 1]}} : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  return
}

// -----

func.func @k(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>, %c: tensor<16x16xf32>) {
  // expected-error @+1 {{a plan names a unit}}
  %0 = tile.dot %a, %b, %c {plan = {unit = "fma", warps = [4]}} : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  return
}

// -----

func.func @k(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>, %c: tensor<16x16xf32>) {
  // expected-error @+1 {{a plan names a unit}}
  %0 = tile.dot %a, %b, %c {plan = {unit = "fma", warps = [3, 1]}} : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  return
}

// -----

func.func @k(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>, %c: tensor<16x16xf32>) {
  // expected-error @+1 {{a plan names a unit}}
  %0 = tile.dot %a, %b, %c {plan = {unit = "fma", warps = [8, 8]}} : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  return
}

// -----

func.func @k(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>, %c: tensor<16x16xf32>) {
  // expected-error @+1 {{no instruction for this matmul}}
  %0 = tile.dot %a, %b, %c {plan = {unit = "wgmma", warps = [4, 1]}} : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  return
}

// -----

func.func @k(%a: tensor<64x64xf16>, %b: tensor<64x64xf16>, %c: tensor<64x64xf32>) {
  // expected-error @+1 {{no instruction for this matmul}}
  %0 = tile.dot %a, %b, %c {plan = {unit = "wgmma", warps = [2, 2]}} : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
  return
}

// -----

func.func @k(%a: tensor<64x16xf8E5M2>, %b: tensor<16x64xf8E5M2>, %c: tensor<64x64xf32>) {
  // expected-error @+1 {{no instruction for this matmul}}
  %0 = tile.dot %a, %b, %c {plan = {unit = "mma.sync", warps = [1, 1]}} : tensor<64x16xf8E5M2>, tensor<16x64xf8E5M2> -> tensor<64x64xf32>
  return
}

// -----

func.func @k(%a: tensor<24x24xf16>, %b: tensor<24x24xf16>, %c: tensor<24x24xf32>) {
  // expected-error @+1 {{no instruction for this matmul}}
  %0 = tile.dot %a, %b, %c {plan = {unit = "fma", warps = [1, 1]}} : tensor<24x24xf16>, tensor<24x24xf16> -> tensor<24x24xf32>
  return
}

// -----

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
func.func @k(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>, %c: tensor<16x16xf32, #square>) {
  // expected-error @+1 {{the accumulator's layout is not the one}}
  %0 = tile.dot %a, %b, %c {plan = {unit = "mma.sync", warps = [1, 1]}} : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32, #square>
  return
}

// -----

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
#sums = #tile.layout<registers = [[0, 1], [0, 8], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = []>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k(%a: tensor<16x16xf16, #square>, %b: !buffer, %c: tensor<16x16xf32, #sums>) {
  // expected-error @+1 {{the left operand's layout is not the one}}
  %0 = tile.mma %a, %b, %c {plan = {unit = "mma.sync", warps = [1, 1]}} : tensor<16x16xf16, #square>, !buffer -> tensor<16x16xf32, #sums>
  return
}

// -----

!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k(%a: tensor<16x16xf16>, %b: !buffer, %c: tensor<16x16xf32>) {
  // expected-error @+1 {{the left operand's layout is not the one}}
  %0 = tile.mma %a, %b, %c {plan = {unit = "fma", warps = [1, 1]}} : tensor<16x16xf16>, !buffer -> tensor<16x16xf32>
  return
}

// -----

func.func @k(%c: tensor<8xf32>) {
  // expected-error @+1 {{mma_wait needs `pending` from 0}}
  %0 = tile.mma_wait %c pending -1 : tensor<8xf32>
  return
}

// -----

func.func @k(%x: tensor<8xf16>, %i: i32, %at: i64) {
  // expected-error @+1 {{split_k_store needs elements of 32 or 64 bits}}
  tile.split_k_store %x to %at[%i] : tensor<8xf16>
  return
}

// -----

func.func @k(%c: i1, %i: i32, %at: i64) {
  scf.if %c {
    // expected-error @+1 {{split_k_sum cannot be in a loop or a branch}}
    %0:2 = tile.split_k_sum %at[%i, %i] warps [%i, %i] : tensor<8xf32>
  }
  return
}

// -----

func.func @k(%x: tensor<8xf16>) {
  // expected-error @+1 {{elements of 32 or 64 bits}}
  %0:2 = tile.split_k_reduce %x : tensor<8xf16>
  return
}

// -----

func.func @k(%x: tensor<8xf32>, %c: i1) {
  scf.if %c {
    // expected-error @+1 {{cannot be in a loop or a branch}}
    %0:2 = tile.split_k_reduce %x : tensor<8xf32>
  }
  return
}
