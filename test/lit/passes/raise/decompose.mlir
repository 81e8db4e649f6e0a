// RUN: raddle-opt %s --raddle-decompose --split-input-file --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,KEEP
// RUN: raddle-opt %s --raddle-decompose=attention --split-input-file --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,ALL

!x = !graph.tensor<[s, 8], f32>

// CHECK-LABEL: @composites_become_primitives
// CHECK-NOT:     graph.{{norm|swiglu}}
// CHECK:         graph.unary rsqrt
// CHECK-NOT:     graph.{{norm|swiglu}}
// CHECK:         graph.unary sigmoid
// CHECK-NOT:     graph.{{norm|swiglu}}
// CHECK:         return
func.func @composites_become_primitives(%x: !x) -> !x {
  %norm = graph.norm %x epsilon 1.0e-5 : (!x) -> !x
  %gated = graph.swiglu %norm, %x : (!x, !x) -> !x
  return %gated : !x
}

// -----

!heads = !graph.tensor<[b, s, 4, 8], f32>
!bias = !graph.tensor<[b, 4, s, s], f32>

// CHECK-LABEL: @attention_stays_unless_asked
// KEEP-NEXT:     graph.attention
// ALL:           graph.matmul
// ALL-NOT:       graph.softmax
// ALL:           graph.unary exp
// ALL:           graph.matmul
func.func @attention_stays_unless_asked(%x: !heads, %bias: !bias) -> !heads {
  %out = graph.attention %x, %x, %x, %bias scale 0.5 : (!heads, !heads, !heads, !bias) -> !heads
  return %out : !heads
}

// -----

!heads = !graph.tensor<[b, s, 4, 8], f64>
!bias = !graph.tensor<[b, 4, s, s], f64>

// CHECK-LABEL: @doubles_always_decompose
// CHECK-NOT:     graph.attention
// CHECK-COUNT-2: graph.matmul
func.func @doubles_always_decompose(%x: !heads, %bias: !bias) -> !heads {
  %out = graph.attention %x, %x, %x, %bias scale 0.5 : (!heads, !heads, !heads, !bias) -> !heads
  return %out : !heads
}

// -----

!rows = !graph.tensor<[s{dp}, 8], f32>

func.func @sharded_is_refused(%x: !rows) -> !rows {
  // expected-error @+1 {{is sharded; lower the graph to one rank}}
  %out = graph.softmax %x : (!rows) -> !rows
  return %out : !rows
}
