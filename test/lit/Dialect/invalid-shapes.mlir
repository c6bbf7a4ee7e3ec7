// Rules of the ops on grids, views and shapes.

// RUN: tilec-opt %s --split-input-file --verify-diagnostics

func.func @k() {
  // expected-error @+1 {{program_id needs an axis from 0 to 2, but got 3}}
  %0 = tile.program_id 3
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{num_programs needs an axis from 0 to 2, but got -1}}
  %0 = tile.num_programs -1
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{block_id needs an axis from 0 to 2}}
  %0 = tile.block_id 3
  return
}

// -----

!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix) {
  // expected-error @+1 {{dim needs an axis from 0 to 1, but got 2}}
  %0 = tile.dim %v, 2 : !matrix
  return
}

// -----

!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64) {
  // expected-error @+1 {{subview needs 2 offsets, and 1 axes and sizes}}
  %0 = tile.subview %v[%i] axes [0] sizes [%i] : !matrix -> !tile.view<?xf16>
  return
}

// -----

!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64) {
  // expected-error @+1 {{subview needs 2 offsets, and 1 axes and sizes}}
  %0 = tile.subview %v[%i, %i] axes [0] sizes [%i, %i] : !matrix -> !tile.view<?xf16>
  return
}

// -----

!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64) {
  // expected-error @+1 {{subview needs 2 offsets, and 1 axes and sizes}}
  %0 = tile.subview %v[%i, %i] axes [0, 1] sizes [%i] : !matrix -> !tile.view<?xf16>
  return
}

// -----

!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64) {
  // expected-error @+1 {{ascending axes below 2}}
  %0 = tile.subview %v[%i, %i] axes [1, 0] sizes [%i, %i] : !matrix -> !matrix
  return
}

// -----

!matrix = !tile.view<?x?xf16>
func.func @k(%v: !matrix, %i: i64) {
  // expected-error @+1 {{ascending axes below 2}}
  %0 = tile.subview %v[%i, %i] axes [2] sizes [%i] : !matrix -> !tile.view<?xf16>
  return
}

// -----

!matrix = !tile.view<?x?xf16>
!vector = !tile.view<?xf32>
func.func @k(%v: !matrix, %i: i64) {
  // expected-error @+1 {{subview needs equal element types}}
  %0 = tile.subview %v[%i, %i] axes [1] sizes [%i] : !matrix -> !vector
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{a 1-D tile of integers}}
  %0 = tile.arange : tensor<8xf32>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{a 1-D tile of integers}}
  %0 = tile.arange : tensor<2x4xi32>
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{arange needs a size for each of 1 run-time axes, but got 0}}
  %0 = tile.arange : tensor<?xi32>
  return
}

// -----

func.func @k(%x: i64) {
  // expected-error @+1 {{splat needs a size for each of 0 run-time axes, but got 1}}
  %0 = tile.splat %x sizes [%x] : i64 -> tensor<8xi64>
  return
}

// -----

func.func @k(%x: f32) {
  // expected-error @+1 {{splat needs equal element types}}
  %0 = tile.splat %x : f32 -> tensor<8xf16>
  return
}

// -----

func.func @k(%x: tensor<1xf32>) {
  // expected-error @+1 {{broadcast needs a size for each of 1}}
  %0 = tile.broadcast %x : tensor<1xf32> -> tensor<?xf32>
  return
}

// -----

func.func @k(%x: tensor<2x8xf32>) {
  // expected-error @+1 {{cannot broadcast 2x8 to 4x8}}
  %0 = tile.broadcast %x : tensor<2x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @k(%x: tensor<8xf32>) {
  // expected-error @+1 {{cannot broadcast 8 to 8x8}}
  %0 = tile.broadcast %x : tensor<8xf32> -> tensor<8x8xf32>
  return
}

// -----

#line = #tile.layout<registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
func.func @k(%x: tensor<1xf32>) {
  // expected-error @+1 {{broadcast cannot move data between threads}}
  %0 = tile.broadcast %x : tensor<1xf32> -> tensor<32xf32, #line>
  return
}

// -----

func.func @k(%x: tensor<8xf32>) {
  // expected-error @+1 {{cannot reshape 8 to 3x3}}
  %0 = tile.reshape %x : tensor<8xf32> -> tensor<3x3xf32>
  return
}

// -----

func.func @k(%x: tensor<?x2xf32>) {
  // expected-error @+1 {{cannot reshape ?x2 to ?}}
  %0 = tile.reshape %x : tensor<?x2xf32> -> tensor<?xf32>
  return
}

// -----

#flipped = #tile.layout<registers = [], lanes = [[16], [8], [4], [2], [1]], warps = []>
#rows = #tile.layout<registers = [], lanes = [[0, 1], [0, 2], [1, 0], [2, 0], [4, 0]], warps = []>
func.func @k(%x: tensor<32xf32, #flipped>) {
  // expected-error @+1 {{reshape cannot move data between threads}}
  %0 = tile.reshape %x : tensor<32xf32, #flipped> -> tensor<8x4xf32, #rows>
  return
}

// -----

func.func @k(%x: tensor<4x4xf32>) {
  // expected-error @+1 {{transpose needs each of 2 axes once}}
  %0 = tile.transpose %x order [1, 1] : tensor<4x4xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @k(%x: tensor<4x4xf32>) {
  // expected-error @+1 {{transpose needs each of 2 axes once}}
  %0 = tile.transpose %x order [0, 2] : tensor<4x4xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @k(%x: tensor<4x4xf32>) {
  // expected-error @+1 {{transpose needs each of 2 axes once}}
  %0 = tile.transpose %x order [0] : tensor<4x4xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @k(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{a result of shape 8x4, but got 4x8}}
  %0 = tile.transpose %x order [1, 0] : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

#square = #tile.layout<registers = [[2, 0], [4, 0], [8, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], warps = []>
func.func @k(%x: tensor<16x16xf32, #square>) {
  // expected-error @+1 {{transpose cannot move data between threads}}
  %0 = tile.transpose %x order [1, 0] : tensor<16x16xf32, #square> -> tensor<16x16xf32, #square>
  return
}

// -----

func.func @k(%x: i8) {
  // expected-error @+1 {{cast needs a float on one side}}
  %0 = tile.cast %x : i8 -> i32
  return
}

// -----

func.func @k(%x: f32) {
  // expected-error @+1 {{cannot give i1}}
  %0 = tile.cast %x : f32 -> i1
  return
}

// -----

func.func @k(%x: tensor<8xf32>) {
  // expected-error @+1 {{cast needs a result of shape 8, but got scalar}}
  %0 = tile.cast %x : tensor<8xf32> -> f16
  return
}

// -----

#line = #tile.layout<registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
#flipped = #tile.layout<registers = [], lanes = [[16], [8], [4], [2], [1]], warps = []>
func.func @k(%x: tensor<32xf32, #line>) {
  // expected-error @+1 {{cast cannot move data between threads}}
  %0 = tile.cast %x : tensor<32xf32, #line> -> tensor<32xf16, #flipped>
  return
}

// -----

func.func @k(%x: tensor<8xf32>) {
  // expected-error @+1 {{cannot combine these elements with 'subf'}}
  %0 = tile.reduce "subf" %x axis 0 : tensor<8xf32> -> f32
  return
}

// -----

func.func @k(%x: tensor<8xf32>) {
  // expected-error @+1 {{cannot combine these elements with 'addi'}}
  %0 = tile.reduce "addi" %x axis 0 : tensor<8xf32> -> f32
  return
}

// -----

func.func @k(%x: tensor<8xf8E5M2>) {
  // expected-error @+1 {{cannot combine these elements with 'addf'}}
  %0 = tile.reduce "addf" %x axis 0 : tensor<8xf8E5M2> -> f8E5M2
  return
}

// -----

func.func @k(%x: tensor<8xf32>) {
  // expected-error @+1 {{reduce needs an axis from 0 to 0, but got 1}}
  %0 = tile.reduce "addf" %x axis 1 : tensor<8xf32> -> f32
  return
}

// -----

func.func @k(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{reduce needs a result of shape 8, but got 4}}
  %0 = tile.reduce "addf" %x axis 0 : tensor<4x8xf32> -> tensor<4xf32>
  return
}

// -----

#rows = #tile.layout<registers = [], lanes = [[0, 1], [0, 2], [1, 0], [2, 0], [4, 0]], warps = []>
func.func @k(%x: tensor<8x4xf32, #rows>) {
  // expected-error @+1 {{reduce cannot move data between threads}}
  %0 = tile.reduce "addf" %x axis 0 : tensor<8x4xf32, #rows> -> tensor<4xf32>
  return
}

// -----

#line = #tile.layout<registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
#rows = #tile.layout<registers = [], lanes = [[0, 1], [0, 2], [1, 0], [2, 0], [4, 0]], warps = []>
func.func @k(%x: tensor<32xf32, #line>) {
  // expected-error @+1 {{convert_layout needs a result of shape 32, but got 8x4}}
  %0 = tile.convert_layout %x : tensor<32xf32, #line> -> tensor<8x4xf32, #rows>
  return
}
