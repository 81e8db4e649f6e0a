// RUN: raddle-opt %s --raddle-form-caches | FileCheck %s

!heads = !graph.tensor<[t, 8, 64], f32>
!shared = !graph.tensor<[t, 2, 64], f32>
!bias = !graph.tensor<[t, 8, 16*p], f32>
!places = !graph.tensor<[t], i64>
!table = !graph.tensor<[s, p], i64>

// The caches hold the two shared heads, not the eight of the queries.
// CHECK:       plan.variable {{.*}}@keys_0 {{.*}}, 2, 64, 16], f32>
// CHECK:       plan.variable {{.*}}@values_0 {{.*}}, 2, 16, 64], f32>
// CHECK-LABEL: func @main
// CHECK:         %[[KEYS:.+]] = graph.cache_write keys
// CHECK-NEXT:    plan.write {{.*}}@keys_0
// CHECK:         %[[VALUES:.+]] = graph.cache_write %
// CHECK-NEXT:    plan.write {{.*}}@values_0
// CHECK:         graph.paged_attention %arg0, %[[KEYS]], %[[VALUES]], {{.*}} window 40
func.func @main(%q: !heads, %kv: !shared, %at: !places, %table: !table, %bias: !bias) -> !heads {
  %out = graph.cached_attention %q, %kv, %kv, %at, %at, %table, %bias scale 0.125 window 40
      : (!heads, !shared, !shared, !places, !places, !table, !bias) -> !heads
  return %out : !heads
}
