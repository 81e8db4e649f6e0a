// RUN: raddle-opt %s --raddle-search-layout=parallel=tp=2 --raddle-verify-sharding | FileCheck %s --check-prefix=TP
// RUN: raddle-opt %s --raddle-search-layout=parallel=dp=2 --raddle-verify-sharding | FileCheck %s --check-prefix=DP
// RUN: raddle-opt %s --raddle-search-layout="devices=6 parallel=tp=3" --raddle-verify-sharding | FileCheck %s --check-prefix=BOTH
// RUN: raddle-opt %s --raddle-search-layout | FileCheck %s --check-prefix=ONE

// One row leaves the batch nothing to gain, and many rows make sums expensive.
// RUN: raddle-opt %s --raddle-search-layout=devices=2 | FileCheck %s --check-prefix=TP
// RUN: sed 's/b = 1/b = 4096/' %s | raddle-opt --raddle-search-layout=devices=2 | FileCheck %s --check-prefix=DP

// TP:      dist.mesh = #dist.mesh<tp = 2>
// TP-SAME: dist.summary = "tp=2: predicted {{.+}} at b=1"
// TP-DAG:  graph.weight "up" {{.+}}<[512, 2048{tp}], f32>
// TP-DAG:  graph.weight "down" {{.+}}<[2048{tp}, 512], f32>
// TP:      graph.activation gelu {{.+}} -> !graph.tensor<[b, 2048{tp}], f32>
// TP-NEXT: %[[PARTIAL:.+]] = graph.matmul {{.+}} -> !graph.tensor<[b, 512], f32, partial{tp}>
// TP-NEXT: %[[SUM:.+]] = dist.reshard %[[PARTIAL]] over "tp"
// TP-NEXT: %[[OUT:.+]] = graph.binary add %[[SUM]], %arg0
// TP-NEXT: return %[[OUT]]

// DP:      dist.mesh = #dist.mesh<dp = 2>
// DP:      graph.weight "up" {{.+}}<[512, 2048], f32>
// DP:      graph.broadcast {{.+}} -> !graph.tensor<[b{dp}, 2048], f32>
// DP-NOT:  dist.reshard
// DP:      graph.activation gelu
// DP-NEXT: graph.matmul
// DP-NEXT: graph.binary add {{.+}} -> !graph.tensor<[b{dp}, 512], f32>
// DP-NEXT: dist.reshard
// DP-NEXT: return

// BOTH: dist.mesh = #dist.mesh<dp = 2, tp = 3>
// BOTH: graph.activation gelu {{.+}} -> !graph.tensor<[b{dp}, 2048{tp}], f32>

// ONE-NOT:  dist.mesh
// ONE:      dist.parallel = {cp = 1 : i64, dp = 1 : i64, ep = 1 : i64, interleave = 1 : i64, microbatches = 1 : i64,
// ONE-SAME: pp = 1 : i64, recompute = "none", sp = 0 : i64, tp = 1 : i64, zero = 0 : i64}
// ONE-NOT:  dist.reshard

!x = !graph.tensor<[b, 512], f32>
!hidden = !graph.tensor<[b, 2048], f32>
!up = !graph.tensor<[512, 2048], f32>
!down = !graph.tensor<[2048, 512], f32>
!bias = !graph.tensor<[1, 2048], f32>

module attributes {graph.example_sizes = {b = 1}} {
  func.func @main(%x: !x) -> !x {
    %up = graph.weight "up" in "f" at 0 strides [2048, 1] : !up
    %down = graph.weight "down" in "f" at 0 strides [512, 1] : !down
    %bias = graph.weight "bias" in "f" at 0 strides [2048, 1] : !bias
    %biases = graph.broadcast %bias : (!bias) -> !hidden
    %0 = graph.matmul %x, %up : (!x, !up) -> !hidden
    %1 = graph.binary add %0, %biases : (!hidden, !hidden) -> !hidden
    %2 = graph.activation gelu %1 : (!hidden) -> !hidden
    %3 = graph.matmul %2, %down : (!hidden, !down) -> !x
    %4 = graph.binary add %3, %x : (!x, !x) -> !x
    return %4 : !x
  }
}
