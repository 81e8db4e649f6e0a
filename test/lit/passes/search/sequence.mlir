// RUN: raddle-opt %s --raddle-search-layout=parallel=tp=2,sp=1 --raddle-insert-collectives --raddle-form-reduce-scatter \
// RUN:   --raddle-verify-sharding | FileCheck %s --check-prefix=SP --implicit-check-not=dist.all_reduce
// RUN: raddle-opt %s --raddle-search-layout=parallel=cp=2 --raddle-insert-collectives --raddle-verify-sharding \
// RUN:   | FileCheck %s --check-prefix=CP
// RUN: raddle-opt %s --raddle-search-layout=parallel=cp=2,tp=2,sp=1 --raddle-verify-sharding \
// RUN:   | FileCheck %s --check-prefix=BOTH

// SP:      graph.attention {{.+}} -> !graph.tensor<[b, s, 2{tp}, 4], f32>
// SP:      dist.reduce_scatter
// SP-NEXT: graph.binary add {{.+}} -> !graph.tensor<[b, s{tp}, 8], f32>
// SP-NEXT: graph.norm {{.+}} -> !graph.tensor<[b, s{tp}, 8], f32>
// SP-NEXT: dist.all_gather

// A rank draws the numbers of its own queries, and gathers the keys.
// CP:      graph.random {{.+}} -> !graph.tensor<[b, 2, s{cp}, s], f32>
// CP:      %[[QUERY:.+]] = graph.reshape {{.+}} -> !graph.tensor<[b, s{cp}, 2, 4], f32>
// CP-NEXT: %[[KEY:.+]] = dist.all_gather %[[QUERY]]
// CP:      graph.attention %[[QUERY]], %[[KEY]], %[[KEY]]

// BOTH: graph.attention {{.+}} -> !graph.tensor<[b, s{cp}, 2{tp}, 4], f32>
// BOTH: graph.norm {{.+}} -> !graph.tensor<[b, s{cp, tp}, 8], f32>

!x = !graph.tensor<[b, s, 8], f32>
!w = !graph.tensor<[8, 8], f32>
!heads = !graph.tensor<[b, s, 2, 4], f32>
!scores = !graph.tensor<[b, 2, s, s], f32>
!counters = !graph.tensor<[b, 2, s, s], i64>
!positions = !graph.tensor<[2*b*s*s], i64>

func.func @main(%x: !x) -> !x {
  %bias = graph.splat(0.0 : f32) : !scores
  %key = graph.splat(1 : i64) : !counters
  %positions = graph.iota : !positions
  %counters = graph.reshape %positions : (!positions) -> !counters
  %keep = graph.random %key, %counters : (!counters, !counters) -> !scores
  %in = graph.weight "in" in "f" at 0 strides [8, 1] : !w
  %0 = graph.matmul %x, %in : (!x, !w) -> !x
  %1 = graph.reshape %0 : (!x) -> !heads
  %2 = graph.attention %1, %1, %1, %bias, %keep scale 0.5 : (!heads, !heads, !heads, !scores, !scores) -> !heads
  %3 = graph.reshape %2 : (!heads) -> !x
  %out = graph.weight "out" in "f" at 256 strides [8, 1] : !w
  %4 = graph.matmul %3, %out : (!x, !w) -> !x
  %5 = graph.binary add %x, %4 : (!x, !x) -> !x
  %6 = graph.norm %5 epsilon 1.0e-6 : (!x) -> !x
  return %6 : !x
}
