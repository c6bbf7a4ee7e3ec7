// What the conversion refuses.

// RUN: tilec-opt %s --convert-tile-to-llvm --split-input-file --verify-diagnostics

!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k() attributes {tile.properties = ["allocated", "synchronized"], tile.shared = 512} {
  // expected-error @+1 {{run --tile-allocate-shared again}}
  %0 = tile.alloc : !buffer
  return
}

// -----

!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k() attributes {tile.properties = ["allocated", "synchronized"], tile.shared = 512} {
  // expected-error @+1 {{needs 512 bytes, aligned to 256, of the kernel's 512}}
  %0 = tile.alloc {tile.offset = 256} : !buffer
  return
}

// -----

!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k() attributes {tile.properties = ["allocated", "synchronized"], tile.shared = 1024} {
  // expected-error @+1 {{needs 512 bytes, aligned to 256, of the kernel's 1024}}
  %0 = tile.alloc {tile.offset = 16} : !buffer
  return
}

// -----

func.func @k(%x: f8E5M2) attributes {tile.properties = ["allocated", "synchronized"]} {
  // expected-error @+1 {{'arith.addf' on these types has no lowering}}
  %0 = arith.addf %x, %x : f8E5M2
  return
}

// -----

func.func @k(%x: f32) attributes {tile.properties = ["allocated", "synchronized"]} {
  // expected-error @+1 {{'math.cbrt' on these types has no lowering}}
  %0 = math.cbrt %x : f32
  return
}

// -----

module attributes {tile.target = "sm_80"} {
  func.func @k() attributes {tile.properties = ["allocated", "synchronized"]} {
    // expected-error @+1 {{sm_80 lacks the instructions for this tile.ring}}
    %0 = tile.ring "tma" slots 2
    return
  }
}
