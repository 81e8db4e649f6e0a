// RUN: raddle-opt %s --split-input-file --verify-diagnostics --raddle-generate-kernels=target=x86-64-v3 --canonicalize \
// RUN:   | FileCheck %s --check-prefixes=CHECK,CPU --implicit-check-not=gather
// RUN: raddle-opt %s --split-input-file --verify-diagnostics --raddle-generate-kernels=target=cuda:sm_90 --canonicalize \
// RUN:   | FileCheck %s --check-prefixes=CHECK,GPU --implicit-check-not=gather

!query = !graph.tensor<[t, 9, 64], f32>
!bias = !graph.tensor<[t, 9, 16*p], f32>
!keys = !graph.tensor<[n, 3, 64, 16], f32>
!values = !graph.tensor<[n, 3, 16, 64], f32>
!parts = !graph.tensor<[t, 9, 4, 66], f32>
!places = !graph.tensor<[t], i64>
!table = !graph.tensor<[s, p], i64>

// One token has a task for each key-value head and part, and scratch memory does not grow with the keys.
// CHECK:       plan.kernel @the_cache_is_read_where_it_lies
// CHECK-SAME:    scratchBytes = #graph.size<{{[0-9]+}}>
// CPU-SAME:      tasks = #graph.size<12*((t + 23)/24)>
// GPU-SAME:      tasks = #graph.size<12*t>, threads = 128
// CHECK-LABEL: llvm.func @the_cache_is_read_where_it_lies
// CPU:           llvm.intr.prefetch
// CHECK:         vector.fma
// GPU:           nvvm.shfl.sync bfly
plan.kernel @the_cache_is_read_where_it_lies {
^bb0(%q: !query, %k: !keys, %v: !values, %at: !places, %table: !table):
  %bias = graph.splat(0.0 : f32) : !bias
  %parts = graph.attention_parts %q, %k, %v, %at, %at, %table, %bias scale 0.125
      : (!query, !keys, !values, !places, !places, !table, !bias) -> !parts
  plan.yield %parts : !parts
}

// -----

!rows = !graph.tensor<[t, 3, 64], f32>
!values = !graph.tensor<[n, 3, 16, 64], f32>
!places = !graph.tensor<[t], i64>
!table = !graph.tensor<[s, p], i64>

// CHECK:       plan.kernel @a_write_costs_the_same_in_any_cache
// CPU-SAME:      tasks = #graph.size<max((t + 15)/16, 1)>
// GPU-SAME:      tasks = #graph.size<max(t, 1)>
// CHECK-LABEL: llvm.func @a_write_costs_the_same_in_any_cache
// CHECK:         llvm.icmp "ne" {{.*}} : !llvm.ptr
plan.kernel @a_write_costs_the_same_in_any_cache attributes {inPlace} {
^bb0(%cache: !values, %rows: !rows, %at: !places, %table: !table):
  %new = graph.cache_write %cache, %rows, %at, %at, %table : (!values, !rows, !places, !places, !table) -> !values
  plan.yield %new : !values
}

// -----

!query = !graph.tensor<[t, 1, d], f32>
!bias = !graph.tensor<[t, 1, 16*p], f32>
!keys = !graph.tensor<[n, 1, d, 16], f32>
!values = !graph.tensor<[n, 1, 16, 8], f32>
!parts = !graph.tensor<[t, 1, 4, 10], f32>
!places = !graph.tensor<[t], i64>
!table = !graph.tensor<[s, p], i64>

// expected-error @below {{paged attention needs a fixed head size, not d}}
plan.kernel @an_open_head_size_is_refused {
^bb0(%q: !query, %k: !keys, %v: !values, %at: !places, %table: !table, %bias: !bias):
  %parts = graph.attention_parts %q, %k, %v, %at, %at, %table, %bias scale 0.125
      : (!query, !keys, !values, !places, !places, !table, !bias) -> !parts
  plan.yield %parts : !parts
}
