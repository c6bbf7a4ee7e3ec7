// RUN: tilec-opt %s --tile-tiling | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: tilec-opt %s --tile-configure=target=sm_80 --tile-tiling \
// RUN:   | FileCheck %s --check-prefixes=CHECK,AMPERE --implicit-check-not='"wgmma"'

// A second run changes nothing.
// RUN: tilec-opt %s --tile-tiling -o %t.once
// RUN: tilec-opt %t.once --tile-tiling | diff - %t.once

!matrix = !tile.view<?x?xf16>

// Padding is not read, and is the identity where it is combined.
// CHECK-LABEL: @padded_general
// CHECK: tile.load {{.*}} mask({{.*}} -> tensor<32xi32>
// CHECK: arith.constant -2147483648
// CHECK: %[[FILLED:.*]] = arith.select
// CHECK: tile.reduce "maxsi" %[[FILLED]]
func.func @padded(%p: !tile.ptr<i32>, %i: i64) {
  %x = tile.load %p[%i : i64] steps [0] : !tile.ptr<i32> -> tensor<24xi32>
  %m = tile.reduce "maxsi" %x axis 0 : tensor<24xi32> -> i32
  tile.store %m to %p[%i : i64] steps [-1] : i32 -> !tile.ptr<i32>
  return
}

// Guards back the aligned variant's facts. The general one has neither.
// CHECK-LABEL: @copy_aligned(
// CHECK-SAME: tile.aligned = 16
// CHECK-SAME: x.address % 16 == 0
// CHECK-SAME: tile.small
// CHECK-LABEL: @copy_general(
// CHECK-NOT: {{tile.aligned|tile.small|guard|mask}}
// CHECK: tile.warps = 2
// CHECK-NOT: mask
// CHECK: return
func.func @copy(%x: !matrix {tile.name = "x"}, %i: i64) attributes {tile.warps = 2} {
  %zero = arith.constant 0 : i64
  %t = tile.load %x[%zero, %zero : i64, i64] steps [-1, 0] : !matrix -> tensor<1024xf16>
  tile.store %t to %x[%i, %zero : i64, i64] steps [-1, 0] : tensor<1024xf16> -> !matrix
  return
}

// CHECK-LABEL: @units_general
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
