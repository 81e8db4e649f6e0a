// RUN: raddle-opt %s --raddle-simplify=keep-layouts --raddle-recognize | FileCheck %s

!heads = !graph.tensor<[b, s, 4, 8], f32>
!bias = !graph.tensor<[b, 4, s, s], f32>
!groups = !graph.tensor<[b, 2, s, 8], f32>
!inner = !graph.tensor<[b, 2, 1, s, 8], f32>
!outer = !graph.tensor<[b, 1, 2, s, 8], f32>
!copies = !graph.tensor<[b, 2, 2, s, 8], f32>
!merged = !graph.tensor<[b, 4, s, 8], f32>

// CHECK-LABEL: @repeated_heads_are_shared
// CHECK-NEXT:    %[[KV:.+]] = graph.transpose %arg1 [0, 2, 1, 3]
// CHECK-NEXT:    graph.attention %arg0, %[[KV]], %[[KV]], %arg2
func.func @repeated_heads_are_shared(%q: !heads, %kv: !groups, %bias: !bias) -> !heads {
  %0 = graph.reshape %kv : (!groups) -> !inner
  %1 = graph.broadcast %0 : (!inner) -> !copies
  %2 = graph.reshape %1 : (!copies) -> !merged
  %3 = graph.transpose %2 [0, 2, 1, 3] : (!merged) -> !heads
  %4 = graph.attention %q, %3, %3, %bias scale 0.5 : (!heads, !heads, !heads, !bias) -> !heads
  return %4 : !heads
}

// CHECK-LABEL: @tiled_heads_stay
// CHECK:         graph.broadcast
// CHECK:         graph.attention
func.func @tiled_heads_stay(%q: !heads, %kv: !groups, %bias: !bias) -> !heads {
  %0 = graph.reshape %kv : (!groups) -> !outer
  %1 = graph.broadcast %0 : (!outer) -> !copies
  %2 = graph.reshape %1 : (!copies) -> !merged
  %3 = graph.transpose %2 [0, 2, 1, 3] : (!merged) -> !heads
  %4 = graph.attention %q, %3, %3, %bias scale 0.5 : (!heads, !heads, !heads, !bias) -> !heads
  return %4 : !heads
}

!hidden = !graph.tensor<[b, s, 32], f32>

// CHECK-LABEL: @scale_behind_views_is_taken_in
// CHECK-NEXT:    %[[Q:.+]] = graph.reshape %arg0
// CHECK-NEXT:    graph.attention %[[Q]], %arg1, %arg1, %arg2 scale 1.250000e-01
func.func @scale_behind_views_is_taken_in(%x: !hidden, %kv: !heads, %bias: !bias) -> !heads {
  %quarter = graph.splat(0.25 : f32) : !hidden
  %0 = graph.binary mul %x, %quarter : (!hidden, !hidden) -> !hidden
  %q = graph.reshape %0 : (!hidden) -> !heads
  %1 = graph.attention %q, %kv, %kv, %bias scale 0.5 : (!heads, !heads, !heads, !bias) -> !heads
  return %1 : !heads
}
