// Formulas must be well formed, and name only what is declared before them.

// RUN: tilec-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{expected an expression at ')('}}
#a = #tile.formula<")(">

// -----

// expected-error @+1 {{expected an expression at the end}}
#a = #tile.formula<"M >">

// -----

// expected-error @+1 {{expected ')' at the end}}
#a = #tile.formula<"(M">

// -----

// expected-error @+1 {{expected an operator at 'N'}}
#a = #tile.formula<"M N">

// -----

// expected-error @+1 {{comparisons do not chain}}
#a = #tile.formula<"0 < M < 9">

// -----

// expected-error @+1 {{expected a 64-bit number}}
#a = #tile.formula<"9223372036854775808">

// -----

// expected-error @+1 {{expected '.address', '.size0', '.stride0' or the like}}
#a = #tile.formula<"x.adress">

// -----

// expected-error @+1 {{expected ','}}
#a = #tile.formula<"min(M)">

// -----

// expected-error @+1 {{expected an operator at '(M)'}}
#a = #tile.formula<"sqrt(M)">

// -----

// expected-error @+1 {{expected 'else'}}
#a = #tile.formula<"M if N">

// -----

// expected-error @+1 {{arithmetic or a comparison in u64(...)}}
#a = #tile.formula<"u64(M)">

// -----

// expected-error @+1 {{unknown attribute `gaurd`}}
#a = #tile.gaurd<"1">

// -----

// expected-error @+1 {{tile.cost must be a #tile.formula}}
func.func @k() attributes {tile.cost = "M"} { return }

// -----

// expected-error @+1 {{an interface's name must be an identifier}}
func.func @k() attributes {tile.kernel = #tile.interface<"a b" [] asserts []>} { return }

// -----

// expected-error @+1 {{a parameter's name must be an identifier}}
func.func @k() attributes {tile.kernel = #tile.interface<k [#tile.scalar<"n + 1" i32>] asserts []>} { return }

// -----

// expected-error @+1 {{each with a type of the language}}
func.func @k() attributes {tile.kernel = #tile.interface<k [#tile.scalar<n int>] asserts []>} { return }

// -----

// expected-error @+1 {{a known access}}
func.func @k() attributes {tile.kernel = #tile.interface<k [#tile.memory<p f32 reed []>] asserts []>} { return }

// -----

// expected-error @+1 {{at most 5 sizes}}
func.func @k() attributes {tile.kernel = #tile.interface<k [#tile.memory<x f32 read ["1", "1", "1", "1", "1", "1"]>] asserts []>} { return }

// -----

// expected-error @+1 {{an interface needs an array of #tile.memory}}
func.func @k() attributes {tile.kernel = #tile.interface<k ["view x f32 read [N]"] asserts []>} { return }

// -----

// expected-error @+1 {{'n' is declared twice}}
func.func @k() attributes {tile.kernel = #tile.interface<k [#tile.scalar<n i32>, #tile.scalar<n i64>] asserts []>} { return }

// -----

// expected-error @+1 {{the default of 'n' must be an i64}}
func.func @k() attributes {tile.kernel = #tile.interface<k [#tile.scalar<n i32 = 0.5>] asserts []>} { return }

// -----

// expected-error @+1 {{in a view's size, 'N' is not declared}}
func.func @k() attributes {tile.kernel = #tile.interface<k [#tile.memory<x f32 read ["2 * N"]>] asserts []>} { return }

// -----

// expected-error @+1 {{in an assertion, '$sms' has no value here}}
func.func @k() attributes {tile.kernel = #tile.interface<k [] asserts ["$sms > 0"]>} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{in a guard, 'M' is not declared}}
func.func @k() attributes {tile.kernel = #k, tile.launch = [#tile.guard<"M > 0">]} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{'f' is not an integer}}
func.func @k() attributes {tile.kernel = #k, tile.launch = [#tile.guard<"f">]} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{'x' is not an integer}}
func.func @k() attributes {tile.kernel = #k, tile.launch = [#tile.guard<"x">]} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{'x.stride1' is not a field of that parameter}}
func.func @k() attributes {tile.kernel = #k, tile.launch = [#tile.guard<"x.stride1">]} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{'N.address' is not a field of that parameter}}
func.func @k() attributes {tile.kernel = #k, tile.launch = [#tile.guard<"N.address">]} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{'$grid3' has no value here}}
func.func @k() attributes {tile.kernel = #k, tile.launch = [#tile.guard<"$grid3">]} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{'$program0' has no value here}}
func.func @k() attributes {tile.kernel = #k, tile.launch = [#tile.guard<"$program0">]} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{in a step, '$a' is not declared}}
func.func @k() attributes {tile.kernel = #k, tile.launch = [#tile.let<"$a" = "$a + 1">]} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{'$a' is declared twice}}
func.func @k() attributes {tile.kernel = #k, tile.launch = [#tile.let<"$a" = "1">, #tile.let<"$a" = "2">]} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{a step cannot define '$sms'}}
func.func @k() attributes {tile.kernel = #k, tile.launch = [#tile.let<"$sms" = "1">]} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{only a launch's arguments may use}}
func.func @k() attributes {tile.kernel = #k, tile.launch = [#tile.scratch<"$a" bytes "N">, #tile.guard<"$a">]} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{in tile.grid, '$grid0' has no value here}}
func.func @k() attributes {tile.kernel = #k, tile.grid = #tile.formulas<"1", "$grid0", "1">} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{in tile.applies, '$grid0' has no value here}}
func.func @k() attributes {tile.kernel = #k, tile.applies = #tile.formulas<"$grid0">} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{in tile.cost, '$waves' is not declared}}
func.func @k() attributes {tile.kernel = #k, tile.cost = #tile.formula<"$waves">} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{in tile.blocks, 'M' is not declared}}
func.func @k() attributes {tile.kernel = #k, tile.blocks = #tile.formulas<"M", "1", "1">} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{in tile.spread, 'M' is not declared}}
func.func @k() attributes {tile.kernel = #k, tile.spread = #tile.formula<"M">} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
// expected-error @+1 {{in tile.shape, 'M' is not declared}}
func.func @k(%x: !tile.view<?xf32> {tile.shape = #tile.formulas<"M">}) attributes {tile.kernel = #k} { return }

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
func.func @k() attributes {tile.kernel = #k} {
  // expected-error @+1 {{in a launch value, '$units' is not declared}}
  %0 = tile.launch_value "$units" : i32
  return
}

// -----

#k = #tile.interface<k [#tile.memory<x f32 read ["N"]>, #tile.scalar<f f32>] asserts []>
func.func @k(%n: i64) attributes {tile.kernel = #k} {
  // expected-error @+1 {{in tile.trips, 'K' is not declared}}
  scf.for %i = %n to %n step %n : i64 {} {tile.trips = #tile.formula<"K">}
  return
}
