// RUN: raddle-opt %s --raddle-generate-kernels=target=cuda:sm_90 --canonicalize | FileCheck %s

!state = !graph.tensor<[1024], f32>

// CHECK-LABEL: llvm.func @loads_come_before_stores
// CHECK-NOT:     noalias
// CHECK-NOT:     llvm.store
// CHECK:         llvm.load
// CHECK-NOT:     llvm.store
// CHECK:         llvm.load
// CHECK-COUNT-2: llvm.store
plan.kernel @loads_come_before_stores attributes {inPlace} {
^bb0(%x: !state, %y: !state):
  %newY = graph.unary neg %x : (!state) -> !state
  %newX = graph.unary neg %y : (!state) -> !state
  plan.yield %newY, %newX : !state, !state
}
