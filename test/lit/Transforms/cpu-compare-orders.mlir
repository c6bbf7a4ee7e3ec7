// RUN: tilec-opt %s --tile-configure="target=x86-64-v3 invariant=1" --tile-cpu-compare-orders \
// RUN:   | FileCheck %s --implicit-check-not=@total_longer
// RUN: %unchanged %s --tile-configure=target=x86-64-v3 --tile-cpu-compare-orders

#total = #tile.interface<total [] asserts []>
#sum = loc("total.tile":3:12)

// Its sum has another length than that of the last variant, and so another order.
func.func @total_longer() attributes {tile.kernel = #total, tile.variant = "longer"} {
  %x = arith.constant dense<0.1> : tensor<128xf32>
  %s = tile.reduce "addf" %x axis 0 : tensor<128xf32> -> f32 loc(#sum)
  return
}

// CHECK: @total_same(
func.func @total_same() attributes {tile.kernel = #total, tile.variant = "same"} {
  %x = arith.constant dense<0.1> : tensor<64xf32>
  %s = tile.reduce "addf" %x axis 0 : tensor<64xf32> -> f32 loc(#sum)
  return
}

// CHECK: @total_general(
func.func @total_general() attributes {tile.kernel = #total, tile.variant = "general"} {
  %x = arith.constant dense<0.1> : tensor<64xf32>
  %s = tile.reduce "addf" %x axis 0 : tensor<64xf32> -> f32 loc(#sum)
  return
}
