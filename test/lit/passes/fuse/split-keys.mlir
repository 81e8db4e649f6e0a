// RUN: raddle-opt %s --raddle-split-keys | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: raddle-opt %s --raddle-split-keys=gpu | FileCheck %s --check-prefixes=CHECK,GPU

!heads = !graph.tensor<[t, 8, 64], bf16>
!bias = !graph.tensor<[t, 8, 16*p], bf16>
!keys = !graph.tensor<[n, 2, 64, 16], bf16>
!values = !graph.tensor<[n, 2, 16, 64], bf16>
!places = !graph.tensor<[t], i64>
!table = !graph.tensor<[s, p], i64>

// CHECK-LABEL: @only_a_gpu_counts_the_tokens
// CHECK-NEXT:    %[[PARTS:.+]] = graph.attention_parts {{.*}} cap 3.0
// CPU-SAME:        -> !graph.tensor<[t, 8, 4, 66], f32>
// GPU-SAME:        -> !graph.tensor<[t, 8, {{.*}}t{{.*}}, 66], f32>
// CHECK-NEXT:    %[[OUT:.+]] = graph.merge_parts %[[PARTS]] zeroesMaskedRows {{.*}} -> !graph.tensor<[t, 8, 64], bf16>
// CHECK-NEXT:    return %[[OUT]]
func.func @only_a_gpu_counts_the_tokens(%q: !heads, %k: !keys, %v: !values, %at: !places, %table: !table,
                                        %bias: !bias) -> !heads {
  %out = graph.paged_attention %q, %k, %v, %at, %at, %table, %bias scale 0.125 cap 30.0 zeroesMaskedRows
      : (!heads, !keys, !values, !places, !places, !table, !bias) -> !heads
  return %out : !heads
}

// CHECK-LABEL: @a_short_window_is_one_part
// CHECK-NEXT:    graph.attention_parts {{.*}} window 40 {{.*}} -> !graph.tensor<[t, 8, 1, 66], f32>
func.func @a_short_window_is_one_part(%q: !heads, %k: !keys, %v: !values, %at: !places, %table: !table,
                                      %bias: !bias) -> !heads {
  %out = graph.paged_attention %q, %k, %v, %at, %at, %table, %bias scale 0.125 window 40
      : (!heads, !keys, !values, !places, !places, !table, !bias) -> !heads
  return %out : !heads
}
