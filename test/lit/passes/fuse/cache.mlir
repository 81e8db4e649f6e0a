// RUN: raddle-opt %s --raddle-split-keys --raddle-fuse | FileCheck %s
// RUN: not raddle-opt %s --raddle-fuse 2>&1 | FileCheck %s --check-prefix=UNSPLIT

!heads = !graph.tensor<[t, 2, 8], f32>
!flat = !graph.tensor<[t, 16], f32>
!bias = !graph.tensor<[t, 2, 16*p], f32>
!keys = !graph.tensor<[n, 2, 8, 16], f32>
!values = !graph.tensor<[n, 2, 16, 8], f32>
!places = !graph.tensor<[t], i64>
!table = !graph.tensor<[s, p], i64>

// What makes a token's own rows goes with their reader, and a gate with the merge.
// CHECK:       plan.kernel @cache_write_0
// CHECK:         graph.binary mul
// CHECK-NEXT:    graph.cache_write keys
// CHECK-NEXT:    plan.yield
// CHECK:       plan.kernel @attention_parts_1
// CHECK:         graph.binary mul
// CHECK-NEXT:    graph.splat
// CHECK-NEXT:    graph.attention_parts
// CHECK-NEXT:    plan.yield
// CHECK:       plan.kernel @merge_parts_2
// CHECK:         graph.merge_parts
// CHECK-NEXT:    graph.binary mul
// CHECK-NEXT:    graph.reshape
// CHECK-LABEL: @rotation_and_gate_cost_no_launch
// CHECK-COUNT-3: plan.launch
// CHECK-NEXT:    return
// UNSPLIT: must be split before fusion: run raddle-split-keys
func.func @rotation_and_gate_cost_no_launch(%q: !heads, %k: !heads, %cos: !heads, %keys: !keys, %values: !values,
                                            %at: !places, %table: !table) -> (!flat, !keys) {
  %key = graph.binary mul %k, %cos : (!heads, !heads) -> !heads
  %cache = graph.cache_write keys %keys, %key, %at, %at, %table : (!keys, !heads, !places, !places, !table) -> !keys
  %query = graph.binary mul %q, %cos : (!heads, !heads) -> !heads
  %bias = graph.splat(0.0 : f32) : !bias
  %out = graph.paged_attention %query, %cache, %values, %at, %at, %table, %bias scale 0.125
      : (!heads, !keys, !values, !places, !places, !table, !bias) -> !heads
  %gated = graph.binary mul %out, %q : (!heads, !heads) -> !heads
  %flat = graph.reshape %gated : (!heads) -> !flat
  return %flat, %cache : !flat, !keys
}
