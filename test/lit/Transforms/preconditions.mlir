// IR that verifies, but that every pass refuses.

// RUN: tilec-opt %s --tile-narrow --split-input-file --verify-diagnostics

// expected-error @+1 {{unknown target 'sm_75'}}
module attributes {tile.target = "sm_75"} {}

// -----

// expected-error @+1 {{there is no switch 'wraps'}}
module attributes {tile.switches = {wraps = 4}} {}

// -----

// expected-error @+1 {{the switch 'warps' cannot have this value}}
func.func @k() attributes {tile.switches = {warps = 0}} { return }

// -----

// expected-error @+1 {{a module holds kernels and graphs, not 'tile.barrier'}}
tile.barrier

// -----

// expected-error @+1 {{a body of one block}}
func.func private @k()

// -----

// expected-error @+1 {{a body of one block}}
func.func @k() {
  cf.br ^next
^next:
  return
}

// -----

// expected-error @+1 {{a kernel returns nothing}}
func.func @k(%x: i32) -> i32 { return %x : i32 }

// -----

// expected-error @+1 {{name must be an identifier}}
func.func @"a b"() { return }

// -----

// expected-error @+1 {{a view, a pointer or a scalar}}
func.func @k(%x: !tile.ring) { return }

// -----

!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
// expected-error @+1 {{a view, a pointer or a scalar}}
func.func @k(%x: !buffer) { return }

// -----

// expected-error @+1 {{a view, a pointer or a scalar}}
func.func @k(%x: tensor<8xf32>) { return }

// -----

// expected-error @+1 {{an element type that tiles cannot hold}}
func.func @k(%x: index) { return }

// -----

// expected-error @+1 {{but got 6}}
func.func @k(%x: !tile.view<?x?x?x?x?x?xf32>) { return }

// -----

// expected-error @+1 {{tile.name must be an identifier}}
func.func @k(%x: f32 {tile.name = "x\nthreads 1"}) { return }

// -----

!matrix = !tile.view<?x?xf16>
// expected-error @+1 {{a formula for each axis}}
func.func @k(%x: !matrix {tile.shape = #tile.formulas<"M">}) { return }

// -----

!matrix = !tile.view<?x?xf16>
// expected-error @+1 {{tile.aligned must be a power of two}}
func.func @k(%x: !matrix {tile.aligned = 24}) { return }

// -----

func.func @k() {
  // expected-error @+1 {{a kernel cannot hold 'llvm.mlir.constant'}}
  %0 = llvm.mlir.constant(1 : i32) : i32
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{a kernel cannot hold 'func.call'}}
  func.call @k() : () -> ()
  return
}

// -----

func.func @k(%c: i1) {
  %r = tile.ring "tma" slots 2
  // expected-error @+1 {{arith.select cannot carry a buffer or a ring}}
  %0 = arith.select %c, %r, %r : !tile.ring
  return
}

// -----

!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k(%i: i32) {
  %b = tile.alloc : !buffer
  // expected-error @+1 {{scf.for cannot carry a buffer or a ring}}
  %0 = scf.for %j = %i to %i step %i iter_args(%c = %b) -> !buffer : i32 { scf.yield %c : !buffer }
  return
}

// -----

#line = #tile.layout<registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
func.func @k() {
  // expected-error @+1 {{must reach every element}}
  %0 = arith.constant dense<0> : tensor<64xi32, #line>
  return
}

// -----

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64) {
  %b = tile.alloc : !buffer
  // expected-error @+1 {{this copy needs a layout for 4 warps}}
  tile.copy "async" %v[%i, %i : i64, i64] steps [0, 1] to %b {layout = #square} : !matrix -> !buffer
  return
}

// -----

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64) attributes {tile.warps = 1} {
  %r = tile.ring "tma" slots 2
  %b = tile.alloc : !buffer
  // expected-error @+1 {{the engine of its ring}}
  tile.copy "async" %v[%i, %i : i64, i64] steps [0, 1] to %b in %r {layout = #square} : !matrix -> !buffer
  return
}

// -----

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64) attributes {tile.warps = 1, tile.cluster_sides = #tile.formulas<"4", "1">, tile.cluster = 4} {
  %b = tile.alloc : !buffer
  // expected-error @+1 {{a buffer of a multiple of 32 rows}}
  tile.copy "tma" %v[%i, %i : i64, i64] steps [0, 1] to %b {layout = #square, multicast = 0 : i64} : !matrix -> !buffer
  return
}

// -----

#copies = #tile.layout<registers = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0], [2, 0], [4, 0], [8, 0]], lanes = [[0, 0], [0, 0], [0, 0], [0, 0], [0, 0]], warps = []>
!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64, %s: f16) {
  %x = tile.splat %s : f16 -> tensor<16x16xf16, #copies>
  // expected-error @+1 {{gives each warp whole boxes}}
  tile.store %x to %v[%i, %i : i64, i64] steps [0, 1] {tma} : tensor<16x16xf16, #copies> -> !matrix
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{holds no tiles}}
  tile.specialize producer { %0 = tile.arange : tensor<8xi32> } consumer { tile.barrier }
  return
}

// -----

module attributes {tile.target = "sm_80"} {
  // expected-error @+1 {{sm_80 has no clusters}}
  func.func @k() attributes {tile.cluster = 2} { return }
}

// -----

func.func @k() {
  %r = tile.ring "tma" slots 2
  // expected-error @+1 {{taking turns needs two warpgroups}}
  tile.turn_pass %r
  return
}

// -----

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k(%p: !tile.ptr<f16>, %i: i64) attributes {tile.warps = 1} {
  %v = tile.make_view %p[%i] sizes [%i, %i] strides [%i, %i] : !tile.ptr<f16> -> !tile.view<?x?xf16>
  %b = tile.alloc : !buffer
  // expected-error @+1 {{with the host's strides, of which the last is 1}}
  tile.copy "tma" %v[%i, %i : i64, i64] steps [0, 1] to %b {layout = #square} : !tile.view<?x?xf16> -> !buffer
  return
}
