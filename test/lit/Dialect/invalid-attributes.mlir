// Rules of the attributes that start with `tile.`.

// RUN: tilec-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{tile.grid must be a #tile.formulas of 3}}
func.func @k() attributes {tile.grid = #tile.formulas<"M", "N">} { return }

// -----

// expected-error @+1 {{tile.blocks must be a #tile.formulas of 3}}
func.func @k() attributes {tile.blocks = [1, 1, 1]} { return }

// -----

// expected-error @+1 {{tile.kernel must be a #tile.interface}}
func.func @k() attributes {tile.kernel = "kernel k"} { return }

// -----

// expected-error @+1 {{tile.launch must be an array of #tile.guard, #tile.let, #tile.scratch and #tile.zeroed}}
func.func @k() attributes {tile.launch = ["gaurd )("]} { return }

// -----

// expected-error @+1 {{a power of two from 1 to 32}}
func.func @k() attributes {tile.warps = 3} { return }

// -----

// expected-error @+1 {{a power of two from 1 to 32}}
func.func @k() attributes {tile.warps = 64} { return }

// -----

// expected-error @+1 {{tile.stages must be a number of at least 1}}
func.func @k() attributes {tile.stages = 0} { return }

// -----

// expected-error @+1 {{a power of two from 1 to 16}}
func.func @k() attributes {tile.cluster = 0} { return }

// -----

// expected-error @+1 {{tile.shared must be a number of at least 0}}
func.func @k() attributes {tile.shared = -1} { return }

// -----

// expected-error @+1 {{tile.variant must be a string}}
func.func @k() attributes {tile.variant = 1} { return }

// -----

// expected-error @+1 {{must be a dictionary}}
func.func @k() attributes {tile.switches = ["tma"]} { return }

// -----

// expected-error @+1 {{3 numbers from 1 to 2147483647}}
func.func @k() attributes {tile.grid_limit = array<i64: 1, 1>} { return }

// -----

// expected-error @+1 {{3 numbers from 1 to 2147483647}}
func.func @k() attributes {tile.grid_limit = array<i64: 1, 0, 1>} { return }

// -----

// expected-error @+1 {{tile.target belongs on the module}}
func.func @k() attributes {tile.target = "sm_80"} { return }

// -----

// expected-error @+1 {{tile.target must be a string}}
module attributes {tile.target = 80} {}

// -----

// expected-error @+1 {{tile.last_pass must be a string}}
module attributes {tile.last_pass} {}

// -----

// expected-error @+1 {{tile.description must be an array of strings}}
module attributes {tile.description = ""} {}

// -----

!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k() {
  // expected-error @+1 {{tile.offset must be a number of at least 0}}
  %0 = tile.alloc {tile.offset = "0"} : !buffer
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{tile.vector belongs on an access to memory}}
  tile.barrier {tile.vector = array<i64: 0, 1>}
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{barrier has no attribute 'tma'}}
  tile.barrier {tma}
  return
}

// -----

// expected-error @+1 {{there is no attribute tile.smal}}
func.func @k() attributes {tile.smal} { return }

// -----

// expected-error @+1 {{tile.small must be a flag}}
func.func @k() attributes {tile.small = false} { return }

// -----

// expected-error @+1 {{tile.small belongs on a kernel}}
func.func @k(%n: i32 {tile.small}) { return }

// -----

// expected-error @+1 {{tile.distinct belongs on a parameter}}
func.func @k() attributes {tile.distinct} { return }

// -----

// expected-error @+1 {{there is no attribute tile.aligend}}
func.func @k(%x: !tile.ptr<f32> {tile.aligend = 16}) { return }

// -----

// Other dialects' attributes are their own business.
func.func @k() attributes {mine.small} {
  tile.barrier {mine.mark}
  return
}

// -----

// expected-error @+1 {{tile.occupancy must be a number from 1 to 32}}
func.func @k() attributes {tile.occupancy = 0} { return }

// -----

// expected-error @+1 {{tile.pack must be a number from 1 to 2147483647}}
func.func @k() attributes {tile.pack = 0} { return }
