// RUN: split-file %s %t
// RUN: tilec-opt %t/changed.mlir --tile-divide | FileCheck %s --implicit-check-not='arith.{{div|rem}}'
// RUN: %unchanged %t/changed.mlir --tile-configure=reciprocals=false --tile-divide
// RUN: %unchanged %t/alone.mlir --tile-divide

//--- changed.mlir
#line = #tile.layout<registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
!p = !tile.ptr<i32>
!t = tensor<32xi32, #line>

// Any 32-bit number may be divided, so its sum with the high word takes 64 bits.
// CHECK-LABEL: @unsigned(
// CHECK: %[[X:.*]] = tile.load
// CHECK: tile.launch_value
// CHECK: %[[PRODUCT:.*]] = arith.muli {{.*}} : i64
// CHECK: %[[HIGH:.*]] = arith.shrui %[[PRODUCT]], %c32_i64
// CHECK: %[[SUM:.*]] = arith.addi {{.*}} : i64
// CHECK: %[[WIDE:.*]] = arith.shrui %[[SUM]]
// CHECK: %[[Q:.*]] = arith.trunci %[[WIDE]]
// CHECK: tile.store %[[Q]]
func.func @unsigned(%p: !p, %i: i64, %n: i32 {tile.name = "n"}) {
  %x = tile.load %p[%i : i64] steps [-1] : !p -> i32
  %q = arith.divui %x, %n : i32
  tile.store %q to %p[%i : i64] steps [-1] : i32 -> !p
  return
}

// Magnitudes are divided, and the quotient is negated where the signs differ.
// CHECK-LABEL: @signed(
// CHECK: %[[X:.*]] = tile.load
// CHECK: arith.cmpi slt, %[[X]]
// CHECK: arith.addi {{.*}} : i32
// CHECK: %[[SIGNS:.*]] = arith.xori %[[X]], %arg2
// CHECK: arith.cmpi slt, %[[SIGNS]]
// CHECK: %[[Q:.*]] = arith.select
// CHECK: tile.store %[[Q]]
func.func @signed(%p: !p, %i: i64, %n: i32 {tile.name = "n"}) {
  %x = tile.load %p[%i : i64] steps [-1] : !p -> i32
  %q = arith.divsi %x, %n : i32
  tile.store %q to %p[%i : i64] steps [-1] : i32 -> !p
  return
}

// A remainder is what the quotient leaves. A tile shares one reciprocal.
// CHECK-LABEL: @remainders(
// CHECK: %[[X:.*]] = tile.arange
// CHECK: %[[N:.*]] = tile.splat %arg2
// CHECK: %[[M:.*]] = tile.launch_value
// CHECK-NEXT: tile.splat %[[M]]
// CHECK: %[[WHOLE:.*]] = arith.muli %{{.*}}, %[[N]]
// CHECK-NEXT: %[[R:.*]] = arith.subi %[[X]], %[[WHOLE]]
// CHECK-NEXT: tile.store %[[R]]
func.func @remainders(%p: !p, %i: i64, %n: i32 {tile.name = "n"}) attributes {tile.warps = 1} {
  %x = tile.arange : !t
  %ns = tile.splat %n : i32 -> !t
  %r = arith.remui %x, %ns : !t
  tile.store %r to %p[%i : i64] steps [0] : !t -> !p
  return
}

//--- alone.mlir
!p = !tile.ptr<i32>

// LLVM does better with a constant.
func.func @constant(%p: !p, %i: i64, %x: i32 {tile.name = "x"}) {
  %seven = arith.constant 7 : i32
  %q = arith.divui %x, %seven : i32
  tile.store %q to %p[%i : i64] steps [-1] : i32 -> !p
  return
}

// The host knows neither what is in memory nor which block runs.
func.func @unknown_divisor(%p: !p, %i: i64, %x: i32 {tile.name = "x"}) {
  %loaded = tile.load %p[%i : i64] steps [-1] : !p -> i32
  %block = tile.block_id 0
  %q = arith.divui %x, %loaded : i32
  %r = arith.remsi %q, %block : i32
  tile.store %r to %p[%i : i64] steps [-1] : i32 -> !p
  return
}

func.func @wide(%p: !tile.ptr<i64>, %n: i64 {tile.name = "n"}) {
  %x = tile.load %p[%n : i64] steps [-1] : !tile.ptr<i64> -> i64
  %q = arith.divui %x, %n : i64
  tile.store %q to %p[%n : i64] steps [-1] : i64 -> !tile.ptr<i64>
  return
}

// The last variant must take every call, and the host's arithmetic can refuse one.
func.func @fallback(%p: !p, %i: i64, %n: i32 {tile.name = "n"}) attributes {tile.fallback} {
  %x = tile.load %p[%i : i64] steps [-1] : !p -> i32
  %q = arith.divui %x, %n : i32
  tile.store %q to %p[%i : i64] steps [-1] : i32 -> !p
  return
}
