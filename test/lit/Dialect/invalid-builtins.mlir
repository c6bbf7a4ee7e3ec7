// Rules of atomics, folds, scans and the other ops behind single built-ins.

// RUN: tilec-opt %s --split-input-file --verify-diagnostics

func.func @k(%p: !tile.ptr<f32>, %x: f32, %i: i64) {
  // expected-error @+1 {{update must be one of addf, maxf, minf, exchange, cas, load, but got 'xori'}}
  %0 = tile.atomic "xori" %x to %p[%i : i64] steps [-1] : f32 -> !tile.ptr<f32>
  return
}

// -----

func.func @k(%p: !tile.ptr<i64>, %i: i64) {
  // expected-error @+1 {{order must be one of relaxed, acquire, release, acq_rel, but got 'acq'}}
  %0 = tile.atomic "addi" %i to %p[%i : i64] steps [-1] {order = "acq"} : i64 -> !tile.ptr<i64>
  return
}

// -----

func.func @k(%p: !tile.ptr<i64>, %i: i64) {
  // expected-error @+1 {{scope must be one of cta, gpu, sys}}
  %0 = tile.atomic "addi" %i to %p[%i : i64] steps [-1] {scope = ""} : i64 -> !tile.ptr<i64>
  return
}

// -----

func.func @k(%p: !tile.ptr<i1>, %x: i1, %i: i64) {
  // expected-error @+1 {{atomics cannot update i1 or 8-bit floats}}
  %0 = tile.atomic "addi" %x to %p[%i : i64] steps [-1] : i1 -> !tile.ptr<i1>
  return
}

// -----

func.func @k(%p: !tile.ptr<i64>, %i: i64) {
  // expected-error @+1 {{cas, and no other update, needs `expected`}}
  %0 = tile.atomic "cas" %i to %p[%i : i64] steps [-1] : i64 -> !tile.ptr<i64>
  return
}

// -----

func.func @k(%p: !tile.ptr<i64>, %i: i64) {
  // expected-error @+1 {{cas, and no other update, needs `expected`}}
  %0 = tile.atomic "addi" %i to %p[%i : i64] steps [-1] expected(%i : i64) : i64 -> !tile.ptr<i64>
  return
}

// -----

func.func @k(%p: !tile.ptr<i64>, %i: i64) {
  // expected-error @+1 {{load's cache must be one of ca, cg, cv, but got 'wb'}}
  %0 = tile.load %p[%i : i64] steps [-1] {cache = "wb"} : !tile.ptr<i64> -> i64
  return
}

// -----

func.func @k(%p: !tile.ptr<i64>, %i: i64) {
  // expected-error @+1 {{store's eviction must be one of}}
  tile.store %i to %p[%i : i64] steps [-1] {eviction = "never"} : i64 -> !tile.ptr<i64>
  return
}

// -----

func.func @k(%x: tensor<8xf32>) {
  // expected-error @+1 {{scan needs an axis from 0 to 0}}
  %0 = tile.scan %x axis 1 {
  ^bb0(%a: f32, %b: f32):
    tile.combined %a : f32
  } : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @k(%x: tensor<8xf32>) {
  // expected-error @+1 {{fold needs results of shape scalar}}
  %0 = tile.fold %x axis 0 {
  ^bb0(%a: f32, %b: f32):
    tile.combined %a : f32
  } : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @k(%x: tensor<8xf32>, %y: tensor<4xf32>) {
  // expected-error @+1 {{fold needs operands of shape 8}}
  %0:2 = tile.fold %x, %y axis 0 {
  ^bb0(%a: f32, %b: f32, %c: f32, %d: f32):
    tile.combined %a, %b : f32, f32
  } : (tensor<8xf32>, tensor<4xf32>) -> (f32, f32)
  return
}

// -----

func.func @k(%x: tensor<8xf32>) {
  // expected-error @+1 {{fold needs sources, and a result for each}}
  %0:2 = tile.fold %x axis 0 {
  ^bb0(%a: f32, %b: f32):
    tile.combined %a : f32
  } : (tensor<8xf32>) -> (f32, f32)
  return
}

// -----

func.func @k(%x: tensor<8xf32>) {
  // expected-error @+1 {{fold needs a region that takes two elements of each source}}
  %0 = tile.fold %x axis 0 {
  ^bb0(%a: f32):
    tile.combined %a : f32
  } : (tensor<8xf32>) -> f32
  return
}

// -----

func.func @k(%x: tensor<8xi64>) {
  // expected-error @+3 {{the region of fold only computes with scalars}}
  %0 = tile.fold %x axis 0 {
  ^bb0(%a: i64, %b: i64):
    %id = tile.program_id 0
    tile.combined %id : i64
  } : (tensor<8xi64>) -> i64
  return
}

// -----

func.func @k(%x: tensor<6xf32>) {
  // expected-error @+1 {{swap needs an axis of fixed length, and some of the bits}}
  %0 = tile.swap %x axis 0 bits 8 : tensor<6xf32>
  return
}

// -----

func.func @k(%x: tensor<?xf32>) {
  // expected-error @+1 {{swap needs an axis of fixed length}}
  %0 = tile.swap %x axis 0 bits 1 : tensor<?xf32>
  return
}

// -----

func.func @k(%x: tensor<8xi64>) {
  // expected-error @+1 {{histogram needs 1-D tiles of i32}}
  %0 = tile.histogram %x : tensor<8xi64> -> tensor<4xi32>
  return
}

// -----

func.func @k(%x: f32) {
  // expected-error @+1 {{libdevice has no function 'system'}}
  %0 = tile.libdevice "system" %x : (f32) -> f32
  return
}

// -----

func.func @k(%x: f32) {
  // expected-error @+1 {{these are not the types of 'asin'}}
  %0 = tile.libdevice "asin" %x : (f32) -> f32
  return
}

// -----

func.func @k(%x: f32) {
  // expected-error @+1 {{inline PTX needs a result}}
  tile.volatile_asm "", "r" pack 1 (%x) : (f32) -> ()
  return
}

// -----

func.func @k(%x: tensor<8xf32>) {
  // expected-error @+1 {{asm needs operands of shape scalar}}
  %0 = tile.asm "", "=r,r" pack 1 (%x) : (tensor<8xf32>) -> f32
  return
}

// -----

func.func @k(%i: i64) {
  // expected-error @+1 {{print needs a valid format}}
  tile.print "%s", %i : i64
  return
}

// -----

func.func @k(%i: i64) {
  // expected-error @+1 {{and a value for each of its directives}}
  tile.print "%lld %f", %i : i64
  return
}

// -----

func.func @k(%x: tensor<?xf32>) {
  // expected-error @+1 {{topk needs i32 or i64}}
  %0 = tile.topk %x axis 0 : tensor<?xf32> -> tensor<8xf32>
  return
}

// -----

func.func @k(%x: tensor<?xi32>) {
  // expected-error @+1 {{cuts the source's axis to a power of two}}
  %0 = tile.topk %x axis 0 : tensor<?xi32> -> tensor<6xi32>
  return
}
