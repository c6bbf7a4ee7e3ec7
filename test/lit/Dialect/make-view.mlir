// RUN: tilec-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: tile.make_view %arg0[%arg1] sizes[%arg1, %arg2] strides[%arg2, %arg1]
func.func @valid(%p: !tile.ptr<f16>, %a: i64, %b: i64) {
  %v = tile.make_view %p[%a] sizes [%a, %b] strides [%b, %a] : !tile.ptr<f16> -> !tile.view<?x?xf16>
  return
}

// -----

func.func @rank(%p: !tile.ptr<f16>, %a: i64) {
  // expected-error @+1 {{make_view needs a size and a stride for each axis}}
  %v = tile.make_view %p[%a] sizes [%a] strides [%a] : !tile.ptr<f16> -> !tile.view<?x?xf16>
  return
}

// -----

func.func @element(%p: !tile.ptr<f16>, %a: i64) {
  // expected-error @+1 {{make_view needs equal element types}}
  %v = tile.make_view %p[%a] sizes [%a] strides [%a] : !tile.ptr<f16> -> !tile.view<?xf32>
  return
}
