// Rules of accesses, buffers and rings.

// RUN: tilec-opt %s --split-input-file --verify-diagnostics

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: i64) {
  // expected-error @+1 {{load needs 1 indices and 1 steps}}
  %0 = tile.load %v[%i, %i : i64, i64] steps [0] : !vector -> tensor<8xf32>
  return
}

// -----

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: i64) {
  // expected-error @+1 {{load needs 1 indices and 1 steps}}
  %0 = tile.load %v[%i : i64] steps [0, 0] : !vector -> tensor<8xf32>
  return
}

// -----

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: f32) {
  // expected-error @+1 {{load needs integer indices}}
  %0 = tile.load %v[%i : f32] steps [0] : !vector -> tensor<8xf32>
  return
}

// -----

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: i1) {
  // expected-error @+1 {{load needs integer indices}}
  %0 = tile.load %v[%i : i1] steps [0] : !vector -> tensor<8xf32>
  return
}

// -----

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: tensor<4xi32>) {
  // expected-error @+1 {{indices of shape 8, but got 4}}
  %0 = tile.load %v[%i : tensor<4xi32>] steps [-1] : !vector -> tensor<8xf32>
  return
}

// -----

#line = #tile.layout<registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
#flipped = #tile.layout<registers = [], lanes = [[16], [8], [4], [2], [1]], warps = []>
!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: tensor<32xi32, #flipped>) {
  // expected-error @+1 {{load cannot move data between threads}}
  %0 = tile.load %v[%i : tensor<32xi32, #flipped>] steps [-1] : !vector -> tensor<32xf32, #line>
  return
}

// -----

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: i64) {
  // expected-error @+1 {{each step is -1 or an axis}}
  %0 = tile.load %v[%i : i64] steps [1] : !vector -> tensor<8xf32>
  return
}

// -----

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: i64) {
  // expected-error @+1 {{each step is -1 or an axis}}
  %0 = tile.load %v[%i : i64] steps [-2] : !vector -> tensor<8xf32>
  return
}

// -----

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: i64, %m: tensor<8xi8>) {
  // expected-error @+1 {{a mask of i1}}
  %0 = tile.load %v[%i : i64] steps [0] mask(%m : tensor<8xi8>) : !vector -> tensor<8xf32>
  return
}

// -----

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: i64, %m: i1) {
  // expected-error @+1 {{a mask of shape 8, but got scalar}}
  %0 = tile.load %v[%i : i64] steps [0] mask(%m : i1) : !vector -> tensor<8xf32>
  return
}

// -----

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: i64, %o: f32) {
  // expected-error @+1 {{`other` to have the result's type}}
  %0 = tile.load %v[%i : i64] steps [0] other(%o : f32) : !vector -> tensor<8xf32>
  return
}

// -----

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: i64) {
  // expected-error @+1 {{load needs equal element types}}
  %0 = tile.load %v[%i : i64] steps [0] : !vector -> tensor<8xf16>
  return
}

// -----

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: i64) {
  // expected-error @+1 {{load needs a size for each of 1}}
  %0 = tile.load %v[%i : i64] steps [0] : !vector -> tensor<?xf32>
  return
}

// -----

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: i64) {
  // expected-error @+1 {{tile.vector is an axis of the tile}}
  %0 = tile.load %v[%i : i64] steps [0] {tile.vector = array<i64: 1, 1>} : !vector -> tensor<8xf32>
  return
}

// -----

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: i64) {
  // expected-error @+1 {{tile.vector is an axis of the tile}}
  %0 = tile.load %v[%i : i64] steps [0] {tile.vector = array<i64: 4>} : !vector -> tensor<8xf32>
  return
}

// -----

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: i64) {
  // expected-error @+1 {{a power of two up to 4, but got 8}}
  %0 = tile.load %v[%i : i64] steps [0] {tile.vector = array<i64: 0, 8>} : !vector -> tensor<8xf32>
  return
}

// -----

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: i64) {
  // expected-error @+1 {{a power of two up to 4, but got 3}}
  %0 = tile.load %v[%i : i64] steps [0] {tile.vector = array<i64: 0, 3>} : !vector -> tensor<8xf32>
  return
}

// -----

!vector = !tile.view<?xf32>
func.func @k(%v: !vector, %i: i64) {
  // expected-error @+1 {{a power of two up to 1, but got 2}}
  %0 = tile.load %v[%i : i64] steps [0] {tile.vector = array<i64: -1, 2>} : !vector -> tensor<8xf32>
  return
}

// -----

func.func @k(%p: !tile.ptr<f32>, %i: i64) {
  // expected-error @+1 {{store needs equal element types}}
  tile.store %i to %p[%i : i64] steps [-1] : i64 -> !tile.ptr<f32>
  return
}

// -----

!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64, %x: tensor<16x16xf16>) {
  // expected-error @+1 {{a TMA store needs a tile with a layout}}
  tile.store %x to %v[%i, %i : i64, i64] steps [0, 1] {tma} : tensor<16x16xf16> -> !matrix
  return
}

// -----

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64, %x: tensor<16x16xf16, #square>) {
  // expected-error @+1 {{a TMA store needs a matrix whose rows lie along}}
  tile.store %x to %v[%i, %i : i64, i64] steps [0, -1] {tma} : tensor<16x16xf16, #square> -> !matrix
  return
}

// -----

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64) {
  %b = tile.alloc : !buffer
  // expected-error @+1 {{copy has no engine 'dma'}}
  tile.copy "dma" %v[%i, %i : i64, i64] steps [0, 1] to %b {layout = #square} : !matrix -> !buffer
  return
}

// -----

#line = #tile.layout<registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64) {
  %b = tile.alloc : !buffer
  // expected-error @+1 {{must be a coordinate in the tile}}
  tile.copy "async" %v[%i, %i : i64, i64] steps [0, 1] to %b {layout = #line} : !matrix -> !buffer
  return
}

// -----

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64, %m: tensor<16x16xi1, #square>) {
  %b = tile.alloc : !buffer
  // expected-error @+1 {{a TMA copy needs a view parameter, scalar indices and no mask}}
  tile.copy "tma" %v[%i, %i : i64, i64] steps [0, 1] mask(%m : tensor<16x16xi1, #square>) to %b {layout = #square} : !matrix -> !buffer
  return
}

// -----

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64) {
  %w = tile.subview %v[%i, %i] axes [0, 1] sizes [%i, %i] : !matrix -> !matrix
  %b = tile.alloc : !buffer
  %t = tile.read_shared %b : !buffer -> tensor<16x16xf16, #square>
  // expected-error @+1 {{a TMA store needs a view parameter}}
  tile.store %t to %w[%i, %i : i64, i64] steps [0, 1] {tma} : tensor<16x16xf16, #square> -> !matrix
  return
}

// -----

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64) {
  %b = tile.alloc : !buffer
  // expected-error @+1 {{a TMA copy needs a matrix whose rows lie along}}
  tile.copy "tma" %v[%i, %i : i64, i64] steps [1, 0] to %b {layout = #square} : !matrix -> !buffer
  return
}

// -----

#rows = #tile.layout<registers = [], lanes = [[0, 1], [0, 2], [1, 0], [2, 0], [4, 0]], warps = []>
!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64) {
  %b = tile.alloc : !tile.shared<8x4xf16, along = 1, swizzle = 16>
  // expected-error @+1 {{rows of at least 16 bytes}}
  tile.copy "tma" %v[%i, %i : i64, i64] steps [0, 1] to %b {layout = #rows} : !matrix -> !tile.shared<8x4xf16, along = 1, swizzle = 16>
  return
}

// -----

!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k(%x: tensor<16x16xf32>, %b: !buffer) {
  // expected-error @+1 {{write_shared needs equal element types}}
  tile.write_shared %x to %b : tensor<16x16xf32> -> !buffer
  return
}

// -----

!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k(%x: tensor<8x16xf16>, %b: !buffer) {
  // expected-error @+1 {{a buffer of shape 8x16, but got 16x16}}
  tile.write_shared %x to %b : tensor<8x16xf16> -> !buffer
  return
}

// -----

!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k(%x: !buffer) {
  // expected-error @+1 {{read_shared needs a result of shape 16x16}}
  %0 = tile.read_shared %x : !buffer -> tensor<256xf16>
  return
}

// -----

!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k() {
  // expected-error @+1 {{alloc needs `slots` from 1 to 65536, but got 0}}
  %0 = tile.alloc {slots = 0} : !buffer
  return
}

// -----

!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k() {
  // expected-error @+1 {{alloc needs `slots` from 1 to 65536, but got 65537}}
  %0 = tile.alloc {slots = 65537} : !buffer
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{ring has no engine 'threads'}}
  %0 = tile.ring "threads" slots 2
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{ring needs `slots` from 2}}
  %0 = tile.ring "async" slots 1
  return
}

// -----

func.func @k(%v: !tile.view<?xf32>, %i: i64) {
  // expected-error @+1 {{`live` must lie within the tile}}
  %0 = tile.load %v[%i : i64] steps [0] {live = array<i64: 9>} : !tile.view<?xf32> -> tensor<8xf32>
  return
}

// -----

func.func @k(%v: !tile.view<?xf32>, %i: i64, %x: tensor<8xf32>) {
  // expected-error @+1 {{only a TMA store has `live`}}
  tile.store %x to %v[%i : i64] steps [0] {live = array<i64: 6>} : tensor<8xf32> -> !tile.view<?xf32>
  return
}

// -----

func.func @k(%a: tensor<16x32xf16>, %b: tensor<32x8xf16>, %c: tensor<16x8xf32>) {
  // expected-error @+1 {{`live` must hold whole instructions}}
  %0 = tile.dot %a, %b, %c {plan = {unit = "mma.sync", warps = [1, 1]}, live = array<i64: 16, 8, 24>} : tensor<16x32xf16>, tensor<32x8xf16> -> tensor<16x8xf32>
  return
}

// -----

func.func @k() {
  %r = tile.ring "async" slots 2
  // expected-error @+1 {{ring_release needs a tile.ring "tma"}}
  tile.ring_release %r
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{specialize must be the last op}}
  tile.specialize producer { tile.barrier } consumer { tile.barrier }
  tile.barrier
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{take no arguments}}
  tile.specialize producer { ^bb0(%i: i32): tile.barrier } consumer { tile.barrier }
  return
}

// -----

func.func @k() {
  %r = tile.ring "async" slots 2
  // expected-error @+1 {{turn_wait needs a tile.ring "tma"}}
  tile.turn_wait %r
  return
}

// -----

func.func @k(%i: i64) {
  // expected-error @+1 {{neither optional nor variadic is one value}}
  %0 = "tile.load"(%i) <{operandSegmentSizes = array<i32: 0, 1, 0, 0, 0>, steps = array<i64: -1>}> : (i64) -> f32
  return
}

// -----

func.func @k(%v: !tile.view<?xf32>, %i: i64) {
  // expected-error @+1 {{neither optional nor variadic is one value}}
  "tile.store"(%v, %i) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>, steps = array<i64: -1>}> : (!tile.view<?xf32>, i64) -> ()
  return
}

// -----

func.func @k(%v: !tile.view<?xf32>, %i: i64) {
  // expected-error @+1 {{neither optional nor variadic is one value}}
  %0 = "tile.atomic"(%v, %i) <{operandSegmentSizes = array<i32: 1, 1, 0, 0, 0>, steps = array<i64: -1>, update = "addf"}> : (!tile.view<?xf32>, i64) -> f32
  return
}

// -----

!line = !tile.view<?xf32>
func.func @k(%v: !line, %i: i64) {
  // expected-error @+1 {{neither optional nor variadic is one value}}
  %0 = "tile.subview"(%v, %v, %i, %i) <{operandSegmentSizes = array<i32: 2, 1, 1>, axes = array<i64: 0>}> : (!line, !line, i64, i64) -> !line
  return
}

// -----

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
func.func @k(%p: !tile.ptr<f16>, %i: i64, %x: tensor<16x16xf16, #square>) {
  // expected-error @+2 {{does not dominate this use}}
  // expected-note @+1 {{operand defined here}}
  %circle = arith.addi %circle, %i : i64
  %v = tile.make_view %p[%i] sizes [%i, %i] strides [%circle, %i] : !tile.ptr<f16> -> !tile.view<?x?xf16>
  tile.store %x to %v[%i, %i : i64, i64] steps [0, 1] {tma} : tensor<16x16xf16, #square> -> !tile.view<?x?xf16>
  return
}

// -----

func.func @k(%x: !tile.view<?xf32>, %i: i64) {
  tile.prologue {
    // expected-error @+1 {{a prologue may only prefetch, and load integers}}
    %v = tile.load %x[%i : i64] steps [-1] : !tile.view<?xf32> -> f32
  }
  return
}

// -----

func.func @k(%x: !tile.view<?xf32>, %i: i64) attributes {tile.chained = array<i64: 1, 0>} {
  // expected-error @+1 {{an early load needs a parameter that tile.chained says is steady}}
  %v = tile.load %x[%i : i64] steps [-1] {early} : !tile.view<?xf32> -> f32
  return
}
