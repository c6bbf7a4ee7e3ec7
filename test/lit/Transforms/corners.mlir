// RUN: tilec-opt %s --tile-corners | FileCheck %s

// The first program's element is at 0, and the last one's at $grid0 - 1.
// CHECK-LABEL: @counted
// CHECK-SAME: tile.inside = {{.*}}$grid0{{.*}}p.extent
func.func @counted(%p: !tile.ptr<f32> {tile.name = "p"}, %x: f32 {tile.name = "x"}) attributes {tile.loose_order} {
  %i = tile.program_id 0
  tile.store %x to %p[%i : i64] steps [-1] : f32 -> !tile.ptr<f32>
  return
}

// The host cannot tell an offset that is read from memory.
// CHECK-LABEL: @scattered
// CHECK-SAME: %arg0: !tile.ptr<i64> {tile.name = "p"}
func.func @scattered(%p: !tile.ptr<i64> {tile.name = "p"}, %q: !tile.ptr<i64> {tile.name = "q"}) attributes {tile.loose_order} {
  %i = tile.program_id 0
  %j = tile.load %q[%i : i64] steps [-1] : !tile.ptr<i64> -> i64
  tile.store %j to %p[%j : i64] steps [-1] : i64 -> !tile.ptr<i64>
  return
}

// No fact of a kernel that keeps its order rests on arrays.
// CHECK-LABEL: @ordered
// CHECK-NOT: tile.inside
func.func @ordered(%p: !tile.ptr<f32> {tile.name = "p"}, %x: f32 {tile.name = "x"}) {
  %i = tile.program_id 0
  tile.store %x to %p[%i : i64] steps [-1] : f32 -> !tile.ptr<f32>
  return
}
