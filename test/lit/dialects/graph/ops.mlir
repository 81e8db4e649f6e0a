// RUN: raddle-opt %s | raddle-opt | FileCheck %s

!ids = !graph.tensor<[b, s], i64>
!hidden = !graph.tensor<[b, s, 8], f32>
!table = !graph.tensor<[11, 8], f32>
!heads = !graph.tensor<[b, s, 4, 2], f32>
!shared = !graph.tensor<[b, s, 2, 2], f32>
!bias = !graph.tensor<[b, 4, s, s], f32>

// CHECK-LABEL: @round_trips
func.func @round_trips(%ids: !ids, %square: !graph.tensor<[8, 8], f32>) -> !heads {
  // CHECK: graph.require <-s + 512> "s must be at most 512"
  graph.require <512 - s> "s must be at most 512"
  // CHECK: graph.weight "table" in "model.bin" at 64 strides [8, 1]
  %table = graph.weight "table" in "model.bin" at 64 strides [8, 1] : !table
  // CHECK: graph.gather %{{.+}}[%{{.+}}] dim 0 wraps
  %rows = graph.gather %table[%ids] dim 0 wraps : (!table, !ids) -> !hidden
  // CHECK: graph.norm centered %{{.+}} epsilon 1.0
  %normal = graph.norm centered %rows epsilon 1.0e-5 : (!hidden) -> !hidden
  %product = graph.matmul %normal, %square : (!hidden, !graph.tensor<[8, 8], f32>) -> !hidden
  // CHECK: graph.binary add
  %sum = graph.binary add %product, %rows : (!hidden, !hidden) -> !hidden
  %query = graph.reshape %sum : (!hidden) -> !heads
  // CHECK: graph.slice %{{.+}} dim 2 from <3> step -2
  %key = graph.slice %query dim 2 from <3> step -2 : (!heads) -> !shared
  // CHECK: graph.splat(0.000000e+00 : f32)
  %bias = graph.splat(0.0 : f32) : !bias
  // CHECK: graph.attention {{.+}} scale 5.000000e-01 zeroesMaskedRows
  %out = graph.attention %query, %key, %key, %bias scale 0.5 zeroesMaskedRows
      : (!heads, !shared, !shared, !bias) -> !heads
  return %out : !heads
}
