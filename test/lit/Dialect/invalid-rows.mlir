// RUN: tilec-opt %s --split-input-file --verify-diagnostics

func.func @k(%t: tensor<?xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{gather needs an axis of fixed length}}
  %x = tile.gather %t[%i : tensor<4xi32>] axis 0 : tensor<?xf32> -> tensor<4xf32>
  return
}

// -----

func.func @k(%t: tensor<8x8xf32>, %i: tensor<4x4xi32>) {
  // expected-error @+1 {{gather needs a result of shape 4x8, but got 4x4}}
  %x = tile.gather %t[%i : tensor<4x4xi32>] axis 0 : tensor<8x8xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @k(%s: f32) {
  // expected-error @+1 {{must be at the top level of a kernel that has tile.spread}}
  %x = tile.cluster_reduce "addf" %s : f32
  return
}

// -----

func.func @k(%s: f32) attributes {tile.spread = #tile.formula<"2">} {
  // expected-error @+1 {{cluster_reduce cannot combine these elements with 'addi'}}
  %x = tile.cluster_reduce "addi" %s : f32
  return
}
