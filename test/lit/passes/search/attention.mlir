// RUN: raddle-opt %s --raddle-search-layout=parallel=tp=2 --raddle-verify-sharding | FileCheck %s --check-prefix=GROUPS
// RUN: raddle-opt %s --raddle-search-layout=parallel=tp=5 --raddle-verify-sharding | FileCheck %s --check-prefix=HEADS
// RUN: raddle-opt %s --raddle-search-layout=parallel=tp=2 --raddle-insert-collectives --raddle-lower-to-rank \
// RUN:   | FileCheck %s --check-prefix=RANK

// Nine query heads and three key-value heads come from one fused projection.

// GROUPS-COUNT-3: graph.matmul {{.+}}{tp:3}], f32>{{$}}
// GROUPS-NOT:     dist.reshard {{.+}} -> !graph.tensor<[b
// GROUPS:         graph.attention {{.+}} -> !graph.tensor<[b, s, 9{tp:3}, 4], f32>
// GROUPS-NEXT:    graph.reshape
// GROUPS-NEXT:    graph.matmul {{.+}} partial{tp}>
// GROUPS-NEXT:    dist.reshard
// GROUPS-NEXT:    return

// With more ranks than groups, every rank projects all the keys and values.
// HEADS:         graph.matmul {{.+}} -> !graph.tensor<[b, s, 36{tp:9}], f32>
// HEADS-COUNT-2: graph.matmul {{.+}} -> !graph.tensor<[b, s, 12], f32>
// HEADS-COUNT-2: graph.gather {{.+}} -> !graph.tensor<[b, s, 9{tp}, 4], f32>
// HEADS:         graph.attention {{.+}} -> !graph.tensor<[b, s, 9{tp}, 4], f32>

// RANK-NOT: plan.collective
// RANK:     graph.attention
// RANK:     plan.collective all_reduce
// RANK-NOT: plan.collective

!x = !graph.tensor<[b, s, 32], f32>
!qkv = !graph.tensor<[b, s, 60], f32>
!wide = !graph.tensor<[b, s, 36], f32>
!narrow = !graph.tensor<[b, s, 12], f32>
!heads = !graph.tensor<[b, s, 9, 4], f32>
!groups = !graph.tensor<[b, s, 3, 4], f32>
!scores = !graph.tensor<[b, 9, s, s], f32>

module attributes {graph.example_sizes = {b = 2, s = 7}} {
  func.func @main(%x: !x) -> !x {
    %in = graph.weight "in" in "f" at 0 strides [60, 1] : !graph.tensor<[32, 60], f32>
    %out = graph.weight "out" in "f" at 0 strides [32, 1] : !graph.tensor<[36, 32], f32>
    %bias = graph.splat(0.0 : f32) : !scores
    %qkv = graph.matmul %x, %in : (!x, !graph.tensor<[32, 60], f32>) -> !qkv
    %q = graph.slice %qkv dim 2 from <0> step 1 : (!qkv) -> !wide
    %k = graph.slice %qkv dim 2 from <36> step 1 : (!qkv) -> !narrow
    %v = graph.slice %qkv dim 2 from <48> step 1 : (!qkv) -> !narrow
    %query = graph.reshape %q : (!wide) -> !heads
    %key = graph.reshape %k : (!narrow) -> !groups
    %value = graph.reshape %v : (!narrow) -> !groups
    %0 = graph.attention %query, %key, %value, %bias scale 0.5 : (!heads, !groups, !groups, !scores) -> !heads
    %1 = graph.reshape %0 : (!heads) -> !wide
    %2 = graph.matmul %1, %out : (!wide, !graph.tensor<[36, 32], f32>) -> !x
    return %2 : !x
  }
}
