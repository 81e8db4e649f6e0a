// RUN: raddle-opt %s --raddle-simplify --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s

!x = !graph.tensor<[s, 8], f32>
!row = !graph.tensor<[1, s, 8], f32>
!rows = !graph.tensor<[s{dp}, 8], f32>
!w = !graph.tensor<[8, 8], f32>
!xT = !graph.tensor<[8, s], f32>

// CHECK-LABEL: @tables_spelled_differently_merge
// CHECK:         %[[COS:.+]] = graph.unary cos
// CHECK-NEXT:    return %[[COS]], %[[COS]]
func.func @tables_spelled_differently_merge(%x: !x) -> (!x, !x) {
  %first = graph.unary cos %x : (!x) -> !x
  %up = graph.reshape %x : (!x) -> !row
  %down = graph.reshape %up : (!row) -> !x
  %second = graph.unary cos %down : (!x) -> !x
  return %first, %second : !x, !x
}

// CHECK-LABEL: @operations_keep_their_nodes
// CHECK-NEXT:    graph.matmul {{.+}} loc("linear")
// CHECK-NEXT:    graph.unary tanh {{.+}} loc("activation")
func.func @operations_keep_their_nodes(%x: !x, %w: !w) -> !xT {
  %y = graph.matmul %x, %w : (!x, !w) -> !x loc("linear")
  %t = graph.transpose %y [1, 0] : (!x) -> !xT loc("permute")
  %z = graph.unary tanh %t : (!xT) -> !xT loc("activation")
  return %z : !xT
}

// CHECK-LABEL: @sharded_operations_stay
// CHECK-COUNT-2: graph.unary neg
func.func @sharded_operations_stay(%x: !rows) -> !rows {
  %once = graph.unary neg %x : (!rows) -> !rows
  %twice = graph.unary neg %once : (!rows) -> !rows
  return %twice : !rows
}
