// RUN: raddle-opt %s --split-input-file --raddle-generate-kernels=target=x86-64-v3 --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=gather

!query = !graph.tensor<[1, 128, 8, 64], f32>
!key = !graph.tensor<[1, t, 2, 64], f32>
!bias = !graph.tensor<[1, 8, 128, t], f32>

// The keys are met a block at a time, and a zero bias masks nothing.
// CHECK:       plan.kernel @scratch_does_not_grow_with_the_keys
// CHECK-SAME:    scratchBytes = #graph.size<{{[0-9]+}}>
// CHECK-LABEL: llvm.func @scratch_does_not_grow_with_the_keys
// CHECK-NOT:     vector.reduction <or>
// CHECK:         return
plan.kernel @scratch_does_not_grow_with_the_keys {
^bb0(%q: !query, %k: !key, %v: !key):
  %bias = graph.splat(0.0 : f32) : !bias
  %out = graph.attention %q, %k, %v, %bias scale 0.125 : (!query, !key, !key, !bias) -> !query
  plan.yield %out : !query
}

// -----

!heads = !graph.tensor<[b, s, 12, 64], f32>
!bias = !graph.tensor<[b, 12, s, s], f32>

// CHECK-LABEL: llvm.func @masked_blocks_are_skipped
// CHECK-NOT:     vector.fma
// CHECK:         vector.reduction <or>
// CHECK-NOT:     vector.fma
// CHECK:         scf.if
// CHECK:           vector.shuffle
// CHECK:           vector.fma
plan.kernel @masked_blocks_are_skipped {
^bb0(%q: !heads, %k: !heads, %v: !heads, %bias: !bias):
  %out = graph.attention %q, %k, %v, %bias scale 0.125 : (!heads, !heads, !heads, !bias) -> !heads
  plan.yield %out : !heads
}

// -----

!heads = !graph.tensor<[b, s, 12, 64], f32>
!padding = !graph.tensor<[b, 1, 1, s], f32>
!bias = !graph.tensor<[b, 12, s, s], f32>

// No block is hidden from only some queries, so the blocks are twice as long.
// CHECK-LABEL: llvm.func @one_bias_serves_all_queries
// CHECK:         arith.minsi %{{.+}}, %c128_i64
// CHECK:         vector<32xf32>
plan.kernel @one_bias_serves_all_queries {
^bb0(%q: !heads, %k: !heads, %v: !heads, %padding: !padding):
  %bias = graph.broadcast %padding : (!padding) -> !bias
  %out = graph.attention %q, %k, %v, %bias scale 0.125 : (!heads, !heads, !heads, !bias) -> !heads
  plan.yield %out : !heads
}
