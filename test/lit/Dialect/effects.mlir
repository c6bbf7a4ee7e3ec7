// Upstream's passes see which tile ops are pure.

// RUN: tilec-opt %s --cse --canonicalize | FileCheck %s

// CHECK-LABEL: @k(
// CHECK-NEXT: %[[I:.*]] = tile.program_id 0
// CHECK-NEXT: tile.load %arg0[%[[I]] :
// CHECK-NEXT: tile.store {{.*}}[%[[I]] :
// CHECK-NEXT: tile.load
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.store
// CHECK-NEXT: return
func.func @k(%p: !tile.ptr<i64>) {
  %i = tile.program_id 0
  %same = tile.program_id 0
  %unused = tile.arange : tensor<8xi32>
  %a = tile.load %p[%i : i64] steps [-1] : !tile.ptr<i64> -> i64
  tile.store %a to %p[%same : i64] steps [-1] : i64 -> !tile.ptr<i64>
  %b = tile.load %p[%i : i64] steps [-1] : !tile.ptr<i64> -> i64
  tile.barrier
  tile.store %b to %p[%b : i64] steps [-1] : i64 -> !tile.ptr<i64>
  return
}
