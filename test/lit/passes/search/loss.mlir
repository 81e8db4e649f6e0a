// RUN: raddle-opt %s --raddle-search-layout=parallel=tp=2 --raddle-insert-collectives --raddle-verify-sharding \
// RUN:   | FileCheck %s --check-prefix=TP --implicit-check-not=dist.all
// RUN: raddle-opt %s --raddle-search-layout=parallel=cp=2,microbatches=2 --raddle-insert-collectives \
// RUN:   --raddle-verify-sharding | FileCheck %s --check-prefix=CP --implicit-check-not=dist.all

// TP: graph.matmul {{.+}} -> !graph.tensor<[4, 6, 131{tp}], f32>
// TP: dist.all_reduce {{.+}} -> !graph.tensor<[20, 1], f32>
// TP: graph.gather {{.+}} partial{tp}>

// The shift moves before the product, and each rank picks from its own rows.
// CP: graph.matmul {{.+}} -> !graph.tensor<[4{mb}, 5{cp}, 131], f32>
// CP: graph.gather {{.+}} -> !graph.tensor<[4{mb}, 5{cp}, 1], f32>

!x = !graph.tensor<[4, 6, 8], f32>
!w = !graph.tensor<[8, 131], f32>
!logits = !graph.tensor<[4, 6, 131], f32>
!shifted = !graph.tensor<[4, 5, 131], f32>
!rows = !graph.tensor<[20, 131], f32>
!column = !graph.tensor<[20, 1], f32>
!labels = !graph.tensor<[4, 5], i64>
!line = !graph.tensor<[20], i64>
!indices = !graph.tensor<[20, 1], i64>
!one = !graph.tensor<[1, 1], f32>

module attributes {graph.state = []} {
  func.func @main(%x: !x, %labels: !labels) -> !one {
    %w = graph.weight "w" in "f" at 0 strides [131, 1] : !w
    %0 = graph.matmul %x, %w : (!x, !w) -> !logits
    %1 = graph.slice %0 dim 1 from <0> step 1 : (!logits) -> !shifted
    %2 = graph.reshape %1 : (!shifted) -> !rows
    %max = graph.reduce max %2 [1] : (!rows) -> !column
    %3 = graph.detach %max : (!column) -> !column
    %4 = graph.broadcast %3 : (!column) -> !rows
    %5 = graph.binary sub %2, %4 : (!rows, !rows) -> !rows
    %line = graph.iota : !line
    %row = graph.reshape %line : (!line) -> !indices
    %label = graph.reshape %labels : (!labels) -> !indices
    %6 = graph.gather %5[%row, %label] dim 0 : (!rows, !indices, !indices) -> !column
    %7 = graph.reduce sum %6 [0] : (!column) -> !one
    return %7 : !one
  }
}
