// RUN: raddle-opt %s --raddle-search-layout=parallel=dp=2 --raddle-insert-collectives --raddle-verify-sharding \
// RUN:   | FileCheck %s

// CHECK:      graph.reduce max {{.+}} partial_max{dp}>
// CHECK-NEXT: dist.all_reduce
// CHECK:      graph.binary sub {{.+}} -> !graph.tensor<[b{dp}, 8], f32>
// CHECK:      dist.all_gather
// CHECK:      graph.softmax {{.+}} -> !graph.tensor<[8, b], f32>

!x = !graph.tensor<[b, 8], f32>
!row = !graph.tensor<[1, 8], f32>
!transposed = !graph.tensor<[8, b], f32>

func.func @main(%x: !x) -> !transposed {
  %0 = graph.reduce max %x [0] : (!x) -> !row
  %1 = graph.broadcast %0 : (!row) -> !x
  %2 = graph.binary sub %x, %1 : (!x, !x) -> !x
  %3 = graph.transpose %2 [1, 0] : (!x) -> !transposed
  %4 = graph.softmax %3 : (!transposed) -> !transposed
  return %4 : !transposed
}
