// RUN: tilec-opt %s --tile-instructions | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: tilec-opt %s --tile-configure=target=sm_80 --tile-instructions \
// RUN:   | FileCheck %s --check-prefixes=CHECK,AMPERE --implicit-check-not='"wgmma"'

// CHECK-LABEL: @units
func.func @units(%v: !tile.view<?x?xf32>, %i: i64, %x: f32) attributes {tile.warps = 4} {
  %f = tile.splat %x : f32 -> tensor<64x64xf32>
  %h = tile.cast %f : tensor<64x64xf32> -> tensor<64x64xf16>
  // HOPPER: tile.dot {{.*}}unit = "wgmma", warps = [4, 1]
  // AMPERE: tile.dot {{.*}}unit = "mma.sync"
  %a = tile.dot %h, %h, %f : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
  // Tensor cores would round f32, so they need leave.
  // CHECK: tile.dot {{.*}}unit = "fma"
  %b = tile.dot %f, %f, %a : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  // HOPPER: tile.dot {{.*}}unit = "wgmma"
  // AMPERE: tile.dot {{.*}}unit = "mma.sync"
  %c = tile.dot %f, %f, %b {precision = "tf32"} : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  %e = tile.cast %f : tensor<64x64xf32> -> tensor<64x64xf8E5M2>
  // HOPPER: tile.dot {{.*}}unit = "wgmma"{{.*}} : tensor<64x64xf8E5M2>
  // AMPERE: tile.dot {{.*}}unit = "mma.sync"{{.*}} : tensor<64x64xf16>
  %d = tile.dot %e, %e, %c : tensor<64x64xf8E5M2>, tensor<64x64xf8E5M2> -> tensor<64x64xf32>
  tile.store %d to %v[%i, %i : i64, i64] steps [0, 1] : tensor<64x64xf32> -> !tile.view<?x?xf32>
  return
}

// A dot keeps the plan that it has.
// CHECK-LABEL: @planned
// CHECK: tile.dot {{.*}}unit = "fma"
func.func @planned(%h: f16, %x: f32) attributes {tile.warps = 4} {
  %a = tile.splat %h : f16 -> tensor<64x64xf16>
  %c = tile.splat %x : f32 -> tensor<64x64xf32>
  %d = tile.dot %a, %a, %c {plan = {unit = "fma", warps = [4, 1]}} : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
  return
}
