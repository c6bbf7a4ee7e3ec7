// The rules for a graph and for the ops in it.

// RUN: tilec-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{the interface has 1 parameters, but the block 0}}
tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0:
}

// -----

// expected-error @+1 {{the type of 'x' is not that of the interface}}
tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf16>):
}

// -----

// expected-error @+1 {{in an assertion, 'N' is not declared}}
tile.graph #tile.interface<g [] asserts ["N"]> {
^bb0:
}

// -----

func.func @k() {
  // expected-error @+1 {{expects parent op to be one of 'tile.graph, tile.if, tile.for'}}
  tile.require "1", ""
  return
}

// -----

tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  // expected-error @+1 {{a graph cannot hold 'tile.program_id'}}
  %0 = tile.program_id 0
}

// -----

tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  // expected-error @+1 {{in tile.require, 'M' is not declared}}
  tile.require "M > 0", "too few"
}

// -----

tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  // expected-error @+1 {{in tile.if, '$sms' has no value here}}
  tile.if "$sms > 100" {}
}

// -----

tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  // expected-error @+1 {{a message is one line}}
  tile.require "N > 0", "no\nend"
}

// -----

tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  // expected-error @+1 {{'f16' is not the language's name for the result's elements}}
  %t = tile.temporary f16 "N" : !tile.ptr<bf16>
}

// -----

tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  %a = tile.window %x at "0" sizes ["N"] strides ["1"] : !tile.view<?xf32> -> !tile.view<?xf32>
  // expected-error @+1 {{a window is cut from a parameter or a temporary}}
  %b = tile.window %a at "0" sizes ["N"] strides ["1"] : !tile.view<?xf32> -> !tile.view<?xf32>
}

// -----

tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  // expected-error @+1 {{a window has the element type of its root}}
  %a = tile.window %x at "0" sizes ["N"] strides ["1"] : !tile.view<?xf32> -> !tile.view<?xi32>
}

// -----

tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  // expected-error @+1 {{a window has a size and a stride for each of 1 to 5 axes}}
  %a = tile.window %x at "0" sizes ["N", "N"] strides ["1"] : !tile.view<?xf32> -> !tile.view<?xf32>
}

// -----

tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  // expected-error @+1 {{a window's last stride must be 1}}
  %a = tile.window %x at "0" sizes ["N"] strides ["2"] : !tile.view<?xf32> -> !tile.view<?xf32>
}

// -----

tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  // expected-error @+1 {{there is no kernel 'g'}}
  tile.call g(%x) : !tile.view<?xf32>
}

// -----

func.func private @k() attributes {tile.kernel = #tile.interface<k [] asserts []>}
tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  // expected-error @+1 {{'k' takes 0 arguments, but is given 1}}
  tile.call k(%x) : !tile.view<?xf32>
}

// -----

func.func private @k() attributes {tile.kernel = #tile.interface<k [#tile.memory<a f16 read ["M"]>] asserts []>}
tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  // expected-error @+1 {{this argument does not suit k's 'a'}}
  tile.call k(%x) : !tile.view<?xf32>
}

// -----

func.func private @k() attributes {tile.kernel = #tile.interface<k [#tile.memory<a f32 read ["M", "N"]>] asserts []>}
tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  // expected-error @+1 {{this argument does not suit k's 'a'}}
  tile.call k(%x) : !tile.view<?xf32>
}

// -----

func.func private @k() attributes {tile.kernel = #tile.interface<k [#tile.scalar<a f32>] asserts []>}
tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  // expected-error @+1 {{this argument does not suit k's 'a'}}
  tile.call k(%x) : !tile.view<?xf32>
}

// -----

func.func private @k() attributes {tile.kernel = #tile.interface<k [#tile.memory<a f32 read []>] asserts []>}
tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  %t = tile.temporary f32 "N" : !tile.ptr<f32>
  // expected-error @+1 {{this argument does not suit k's 'a'}}
  tile.call k(%t) : !tile.ptr<f32>
}

// -----

func.func private @k() attributes {tile.kernel = #tile.interface<k [#tile.scalar<a i32>] asserts []>}
tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  %c = arith.constant 0.5 : f64
  // expected-error @+1 {{this argument does not suit k's 'a'}}
  tile.call k(%c) : f64
}

// -----

func.func private @k() attributes {tile.kernel = #tile.interface<k [#tile.memory<a f32 read ["M"]>] asserts []>}
tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  // expected-error @+1 {{this argument does not suit k's 'a'}}
  tile.call k(%b) : !tile.view<?xf32>
  %a = tile.window %x at "0" sizes ["N"] strides ["1"] : !tile.view<?xf32> -> !tile.view<?xf32>
  %b = tile.window %a at "0" sizes ["N"] strides ["1"] : !tile.view<?xf32> -> !tile.view<?xf32>
}

// -----

func.func private @k() attributes {tile.kernel = #tile.interface<g [] asserts []>}
// expected-error @+1 {{a kernel is called 'g' too}}
tile.graph #tile.interface<g [] asserts []> {
^bb0:
}

// -----

tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  tile.for i in ["0", "N", "1"] {
    tile.require "i < 9", "too many"
  }
  // expected-error @+1 {{in tile.require, 'i' is not declared}}
  tile.require "i > 0", "too few"
}

// -----

tile.graph #tile.interface<g [#tile.memory<x f32 read ["N"]>] asserts []> {
^bb0(%x: !tile.view<?xf32>):
  // expected-error @+1 {{'N' is declared twice}}
  tile.for N in ["0", "4", "1"] {}
}

// -----

tile.graph #tile.interface<g [] asserts []> {
  // expected-error @+1 {{a range has a start, a stop and a step}}
  tile.for i in ["4"] {}
}
