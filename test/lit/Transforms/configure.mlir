// RUN: tilec-opt %s --tile-configure="target=sm_80 stages=2 tma=false" | FileCheck %s
// CHECK: module attributes {tile.switches = {group = 4 : i64, stages = 2 : i64, tma = 0 : i64}, tile.target = "sm_80"}

// A kernel's own switches stay.
// RUN: %unchanged %s --tile-configure=stages=2

// RUN: not tilec-opt %s --tile-configure=target=sm_75 2>&1 | FileCheck %s --check-prefix=TARGET
// TARGET: error: unknown target 'sm_75'; use sm_90a

// RUN: not tilec-opt %s --tile-configure=wraps=4 2>&1 | FileCheck %s --check-prefix=NAME
// RUN: not tilec-opt %s --tile-configure=warps 2>&1 | FileCheck %s --check-prefix=NAME
// NAME: error: {{.*}} is not NAME=VALUE for any of: warps, stages

// RUN: not tilec-opt %s --tile-configure=warps=3 2>&1 | FileCheck %s --check-prefix=VALUE
// RUN: not tilec-opt %s --tile-configure=warps=64 2>&1 | FileCheck %s --check-prefix=VALUE
// RUN: not tilec-opt %s --tile-configure=warps=4x 2>&1 | FileCheck %s --check-prefix=VALUE
// VALUE: error: 'warps' takes a power of two from 1 to 32

// RUN: not tilec-opt %s --tile-pipeline=stages=2 2>&1 | FileCheck %s --check-prefix=OPTION
// OPTION: error: tile-pipeline takes no options

module attributes {tile.switches = {group = 4, stages = 8}} {
  func.func @k() attributes {tile.switches = {stages = 4}} {
    return
  }
}
