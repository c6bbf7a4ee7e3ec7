// RUN: tilec-opt %s --tile-schedule --mlir-print-local-scope \
// RUN:   | FileCheck %s --check-prefix=PAIRS --implicit-check-not=tile.program_id
// RUN: tilec-opt %s --tile-configure=multicast=false --tile-schedule \
// RUN:   | FileCheck %s --implicit-check-not=tile.program_id --implicit-check-not=tile.cluster
// RUN: tilec-opt %s --tile-configure=persistent=false --tile-schedule \
// RUN:   | FileCheck %s --check-prefix=PLAIN --implicit-check-not=tile.programs

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
#wide = #tile.layout<registers = [[0, 16], [0, 32], [2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
!wide = !tile.shared<16x64xf16, along = 1, swizzle = 128>
!matrix = !tile.view<?x?xf16>

// CHECK-LABEL: @in_order
// CHECK-SAME: tile.blocks = #tile.formulas<"$grid0 * $grid1 * $grid2", "1", "1">
// CHECK: tile.block_id 0
// CHECK: tile.launch_value "$grid1"
// CHECK-NOT: scf.for
// PLAIN: tile.block_id 0
func.func @in_order(%p: !tile.ptr<i64>) attributes {tile.grid = #tile.formulas<"M", "N", "1">} {
  %i = tile.program_id 1
  %n = tile.num_programs 1
  tile.store %n to %p[%i : i64] steps [-1] : i64 -> !tile.ptr<i64>
  return
}

// Neighbours along axis 0 make the same copies, and the host decides whether two
// of them form a cluster. A quarter of the buffer would be too few rows.
// CHECK-LABEL: @even
// CHECK-SAME: $sms
// CHECK: } {tile.programs}
// PAIRS: @even{{.*}}tile.cluster = 2 : i64, tile.cluster_sides = #tile.formulas<"$side0", "$side1">
// PAIRS: tile.copy {{.*}}multicast = 0
func.func @even(%v: !matrix, %n: i64) attributes {tile.grid = #tile.formulas<"M", "N", "1">, tile.warps = 1} {
  %j = tile.program_id 1
  scf.for %k = %n to %n step %n : i64 {
    %b = tile.alloc : !buffer
    tile.copy "tma" %v[%k, %j : i64, i64] steps [0, 1] to %b {layout = #square} : !matrix -> !buffer
  }
  return
}

// Each operand is shared along its own axis. L2 fetches less around rows that
// start off their lines, if other clusters read them too.
// PAIRS: @square{{.*}}tile.cluster = 4
// PAIRS: tile.copy {{.*}}multicast = 1
// PAIRS: tile.copy {{.*}}multicast = 0 {{.*}}"128 if {{.*}} % 128 and $grid0 > $side0 else 256"
func.func @square(%v: !matrix {tile.name = "v"}, %n: i64)
    attributes {tile.grid = #tile.formulas<"M", "N", "1">, tile.warps = 1} {
  %i = tile.program_id 0
  %j = tile.program_id 1
  scf.for %k = %n to %n step %n : i64 {
    %a = tile.alloc : !buffer
    %b = tile.alloc : !wide
    tile.copy "tma" %v[%i, %k : i64, i64] steps [0, 1] to %a {layout = #square} : !matrix -> !buffer
    tile.copy "tma" %v[%j, %k : i64, i64] steps [0, 1] to %b {layout = #wide} : !matrix -> !wide
  }
  return
}

// Here their trip counts differ, so a pair would wait for ever.
// PAIRS-LABEL: @uneven
// PAIRS-NOT: {{tile.cluster|multicast}}
func.func @uneven(%v: !matrix, %n: i64) attributes {tile.grid = #tile.formulas<"M", "N", "1">, tile.warps = 1} {
  %i = tile.program_id 0
  %j = tile.program_id 1
  scf.for %k = %n to %i step %n : i64 {
    %b = tile.alloc : !buffer
    tile.copy "tma" %v[%k, %j : i64, i64] steps [0, 1] to %b {layout = #square} : !matrix -> !buffer
  }
  return
}
