// Formulas, steps, interfaces and graphs print as they parse, in both forms.

// RUN: tilec-opt %s | tilec-opt | FileCheck %s
// RUN: tilec-opt %s --mlir-print-op-generic | tilec-opt | FileCheck %s

// Parentheses stay only where Python's precedence needs them.
// CHECK-LABEL: func.func @spelling
// CHECK-SAME: #tile.formulas<"a + b * c", "(a + b) * c", "a - (b - c)", "a - b - c",
// CHECK-SAME: "a << b + 1", "(a < b) == c", "a & b == c", "a and (b or c)",
// CHECK-SAME: "(a if b else c) if a else b if c else a", "-(a * b)", "-a * b", "a - -3", "0 - 3",
// CHECK-SAME: "(a < b) == 0", "-9223372036854775808", "u64(a // b) + next_power_of_2(min(a, cdiv(b, c)))",
// CHECK-SAME: "min + x.size1 * $grid2">
func.func @spelling() attributes {tile.applies = #tile.formulas<
    "a+(b*c)", "(a + b) * c", "a - (b - c)", "(a - b) - c",
    "a << (b + 1)", "(a < b) == c", "(a & b) == c", "a and (b or c)",
    "(a if b else c) if a else (b if c else a)", "0 - a * b", "(-a) * b", "a - (-3)", "0 - 3",
    "not a < b", "-9223372036854775808", "u64(a // b) + next_power_of_2(min(a, cdiv(b, c)))",
    "min + x.size1 * $grid2">} {
  return
}

// CHECK-LABEL: func.func @scale
// CHECK-SAME: tile.kernel = #tile.interface<scale [#tile.memory<x u8 readwrite ["M", "2 * n"]>, #tile.memory<p f32 none []>,
// CHECK-SAME: #tile.scalar<n i32>, #tile.scalar<by f32 = 5.000000e-01 : f64>] asserts ["M > n"]>
// CHECK-SAME: tile.launch = [#tile.let<"$rows" = "cdiv($grid0, $sms)">, #tile.guard<"x.address % 16 == 0">, #tile.scratch<"$kept" bytes "$rows">, #tile.zeroed<"$counts" bytes "4">]
// CHECK: tile.launch_value "$kept + $rows" : i64
func.func @scale(%x: !tile.view<?x?xi8>, %p: !tile.ptr<f32>, %n: i32, %by: f32) attributes {
    tile.kernel = #tile.interface<scale [#tile.memory<x u8 readwrite ["M", "2 * n"]>, #tile.memory<p f32 none []>,
                                         #tile.scalar<n i32>, #tile.scalar<by f32 = 0.5>] asserts ["M > n"]>,
    tile.grid = #tile.formulas<"M", "1", "1">,
    tile.launch = [#tile.let<"$rows" = "cdiv($grid0, $sms)">, #tile.guard<"x.address % 16 == 0">,
                   #tile.scratch<"$kept" bytes "$rows">, #tile.zeroed<"$counts" bytes "4">]} {
  %0 = tile.launch_value "$kept + $rows" : i64
  return
}

// CHECK-LABEL: tile.graph #tile.interface<g
// CHECK: %[[T:.*]] = tile.temporary zeroed u8 "N * 8" : !tile.ptr<i8>
// CHECK: tile.require "N > 4", "too few"
// CHECK: tile.if "$overlaps" {
// CHECK-NEXT: } else {
// CHECK-NEXT: %[[W:.*]] = tile.window %[[T]] at "0" sizes ["N", "8"] strides ["8", "1"]
// CHECK: tile.call scale(%[[W]], %arg0, %{{.*}}, %arg1)
tile.graph #tile.interface<g [#tile.memory<y f32 none ["N"]>, #tile.scalar<by f32>] asserts []> {
^bb0(%y: !tile.view<?xf32>, %by: f32):
  %t = tile.temporary zeroed u8 "N * 8" : !tile.ptr<i8>
  tile.require "N > 4", "too few"
  tile.if "$overlaps" {
  } else {
    %w = tile.window %t at "0" sizes ["N", "8"] strides ["8", "1"] : !tile.ptr<i8> -> !tile.view<?x8xi8>
    %n = tile.launch_value "4" : i64
    tile.call scale(%w, %y, %n, %by) : !tile.view<?x8xi8>, !tile.view<?xf32>, i64, f32
  }
}
