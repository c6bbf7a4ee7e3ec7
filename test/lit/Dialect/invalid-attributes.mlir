// Rules of the attributes that start with `tile.`.

// RUN: tilec-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{tile.grid must be three strings}}
func.func @k() attributes {tile.grid = ["M", "N"]} { return }

// -----

// expected-error @+1 {{tile.blocks must be three strings}}
func.func @k() attributes {tile.blocks = [1, 1, 1]} { return }

// -----

// expected-error @+1 {{tile.kernel must be an array of strings}}
func.func @k() attributes {tile.kernel = "kernel k"} { return }

// -----

// expected-error @+1 {{tile.launch must be an array of strings}}
func.func @k() attributes {tile.launch = []} { return }

// -----

// expected-error @+1 {{a power of two up to 32}}
func.func @k() attributes {tile.warps = 3} { return }

// -----

// expected-error @+1 {{a power of two up to 32}}
func.func @k() attributes {tile.warps = 64} { return }

// -----

// expected-error @+1 {{tile.stages must be at least 1}}
func.func @k() attributes {tile.stages = 0} { return }

// -----

// expected-error @+1 {{1, 2, 4 or 8}}
func.func @k() attributes {tile.cluster = 0} { return }

// -----

// expected-error @+1 {{tile.shared must be a number of bytes}}
func.func @k() attributes {tile.shared = -1} { return }

// -----

// expected-error @+1 {{tile.variant must be a string}}
func.func @k() attributes {tile.variant = 1} { return }

// -----

// expected-error @+1 {{must be a dictionary}}
func.func @k() attributes {tile.switches = ["tma"]} { return }

// -----

// expected-error @+1 {{three positive 32-bit numbers}}
func.func @k() attributes {tile.grid_limit = array<i64: 1, 1>} { return }

// -----

// expected-error @+1 {{three positive 32-bit numbers}}
func.func @k() attributes {tile.grid_limit = array<i64: 1, 0, 1>} { return }

// -----

// expected-error @+1 {{tile.target belongs on the module}}
func.func @k() attributes {tile.target = "sm_80"} { return }

// -----

// expected-error @+1 {{tile.target must be a string}}
module attributes {tile.target = 80} {}

// -----

// expected-error @+1 {{tile.stage must be a string}}
module attributes {tile.stage} {}

// -----

// expected-error @+1 {{tile.description must be an array of strings}}
module attributes {tile.description = ""} {}

// -----

!buffer = !tile.shared<16x16xf16, along = 1, swizzle = 32>
func.func @k() {
  // expected-error @+1 {{tile.offset must be a number of bytes}}
  %0 = tile.alloc {tile.offset = "0"} : !buffer
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{tile.vector belongs on a load, a store or a copy}}
  tile.barrier {tile.vector = array<i64: 0, 1>}
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{tile.tma belongs on a store}}
  tile.barrier {tile.tma}
  return
}

// -----

// expected-error @+1 {{tile.teams must be 2, of 4 warps each}}
func.func @k() attributes {tile.teams = 2, tile.warps = 8} { return }

// -----

// expected-error @+1 {{tile.residents must be from 1 to 32}}
func.func @k() attributes {tile.residents = 0} { return }

// -----

// expected-error @+1 {{tile.pack must be a positive 32-bit number}}
func.func @k() attributes {tile.pack = 0} { return }
