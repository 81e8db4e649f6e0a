// RUN: raddle-opt %s --raddle-search-layout=parallel=dp=2,microbatches=3 --raddle-insert-collectives \
// RUN:   --raddle-verify-sharding --split-input-file --verify-diagnostics | FileCheck %s

!x = !graph.tensor<[b, 8], f32>
!w = !graph.tensor<[8, 8], f32>

// CHECK:      #dist.mesh<mb = 3, dp = 2>
// CHECK:      graph.matmul {{.+}} -> !graph.tensor<[b{mb, dp}, 8], f32>
// CHECK-NEXT: dist.all_gather {{.+}} over "dp"
// CHECK-NEXT: %[[JOINED:.+]] = dist.all_gather {{.+}} over "mb"
// CHECK-NEXT: return %[[JOINED]]
func.func @main(%x: !x) -> !x {
  %w = graph.weight "w" in "f" at 0 strides [8, 1] : !w
  %0 = graph.matmul %x, %w : (!x, !w) -> !x
  return %0 : !x
}

// -----

!x = !graph.tensor<[12, 8], f32>
!w = !graph.tensor<[8, 8], f32>
!one = !graph.tensor<[1, 1], f32>

// Each rank counts the whole batch itself, so the mean needs no collective.
// CHECK:     func.func @main
// CHECK-NOT: dist.all
// CHECK:     %[[LOSS:.+]] = graph.binary div {{.+}} -> !graph.tensor<[1, 1], f32, partial{dp}, partial{mb}>
// CHECK:     return %[[LOSS]]
module attributes {graph.state = []} {
  func.func @main(%x: !x, %counted: !x) -> (!one, !one) {
    %w = graph.weight "w" in "f" at 0 strides [8, 1] : !w
    %0 = graph.matmul %x, %w : (!x, !w) -> !x
    %sum = graph.reduce sum %0 [0, 1] : (!x) -> !one
    %count = graph.reduce sum %counted [0, 1] : (!x) -> !one
    %loss = graph.binary div %sum, %count : (!one, !one) -> !one
    return %loss, %count : !one, !one
  }
}

// -----

!x = !graph.tensor<[b, 8], f32>
!w = !graph.tensor<[8, 8], f32>
!row = !graph.tensor<[1, 8], f32>

// expected-error @below {{microbatches cannot run one after another, as node 'centre' combines the rows}}
module {
  func.func @main(%x: !x) -> !x {
    %w = graph.weight "w" in "f" at 0 strides [8, 1] : !w
    %0 = graph.matmul %x, %w : (!x, !w) -> !x
    %1 = graph.reduce max %0 [0] : (!x) -> !row loc("centre")
    %2 = graph.broadcast %1 : (!row) -> !x
    %3 = graph.binary sub %0, %2 : (!x, !x) -> !x
    return %3 : !x
  }
}
