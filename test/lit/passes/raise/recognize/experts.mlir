// RUN: raddle-opt %s --raddle-simplify=keep-layouts --raddle-recognize | FileCheck %s

!scores = !graph.tensor<[n, 4], f32>
!ranking = !graph.tensor<[n, 4], i64>
!ids = !graph.tensor<[2*n], i64>
!table = !graph.tensor<[4, 2*n], i64>
!ends = !graph.tensor<[4], i64>
!tokens = !graph.tensor<[n, 8], f32>
!rows = !graph.tensor<[2*n, 8], f32>
!stack = !graph.tensor<[4, 8, 8], f32>

// CHECK-LABEL: @a_sort_meets_its_inverse
// CHECK:         graph.argsort descending %arg0
// CHECK-NOT:     graph.{{argsort|gather|scatter}}
// CHECK:         %[[PRODUCT:.+]] = graph.routed_matmul %{{.+}}, %arg2, %{{.+}}
// CHECK-NEXT:    %[[RESULT:.+]] = graph.unary tanh %[[PRODUCT]]
// CHECK-NEXT:    return %[[RESULT]]
func.func @a_sort_meets_its_inverse(%scores: !scores, %x: !tokens, %w: !stack) -> !rows {
  %ranking = graph.argsort descending %scores : (!scores) -> !ranking
  %top = graph.slice %ranking dim 1 from <0> step 1 : (!ranking) -> !graph.tensor<[n, 2], i64>
  %ids = graph.reshape %top : (!graph.tensor<[n, 2], i64>) -> !ids
  %order = graph.argsort %ids : (!ids) -> !ids
  %two = graph.splat (2 : i64) : !ids
  %token = graph.binary div %order, %two : (!ids, !ids) -> !ids
  %sorted = graph.gather %x[%token] dim 0 : (!tokens, !ids) -> !rows

  %0 = graph.iota : !ends
  %1 = graph.reshape %0 : (!ends) -> !graph.tensor<[4, 1], i64>
  %2 = graph.broadcast %1 : (!graph.tensor<[4, 1], i64>) -> !table
  %3 = graph.reshape %ids : (!ids) -> !graph.tensor<[1, 2*n], i64>
  %4 = graph.broadcast %3 : (!graph.tensor<[1, 2*n], i64>) -> !table
  %5 = graph.compare eq %2, %4 : (!table, !table) -> !graph.tensor<[4, 2*n], i1>
  %6 = graph.cast %5 : (!graph.tensor<[4, 2*n], i1>) -> !table
  %7 = graph.reduce sum %6 [1] : (!table) -> !graph.tensor<[4, 1], i64>
  %counts = graph.reshape %7 : (!graph.tensor<[4, 1], i64>) -> !ends
  %ends = graph.cumsum %counts : (!ends) -> !ends

  %product = graph.grouped_matmul %sorted, %w, %ends : (!rows, !stack, !ends) -> !rows
  %y = graph.unary tanh %product : (!rows) -> !rows
  %inverse = graph.argsort %order : (!ids) -> !ids
  %result = graph.gather %y[%inverse] dim 0 : (!rows, !ids) -> !rows
  return %result : !rows
}

// CHECK-LABEL: @other_groups_keep_the_sort
// CHECK:         graph.grouped_matmul
func.func @other_groups_keep_the_sort(%ids: !ids, %x: !rows, %w: !stack, %ends: !ends) -> !rows {
  %order = graph.argsort %ids : (!ids) -> !ids
  %sorted = graph.gather %x[%order] dim 0 : (!rows, !ids) -> !rows
  %product = graph.grouped_matmul %sorted, %w, %ends : (!rows, !stack, !ends) -> !rows
  %inverse = graph.argsort %order : (!ids) -> !ids
  %result = graph.gather %product[%inverse] dim 0 : (!rows, !ids) -> !rows
  return %result : !rows
}

!flat_ids = !graph.tensor<[b*s], i64>
!matrices = !graph.tensor<[b*s, 8, 8], f32>
!columns = !graph.tensor<[b*s, 8, 1], f32>
!x = !graph.tensor<[b, s, 8], f32>

// CHECK-LABEL: @gathered_matrices_are_routed_with_checked_indices_and_rows_apart
// CHECK-DAG:     %[[STACK:.+]] = graph.transpose %{{.+}} [0, 2, 1]
// CHECK-DAG:     %[[CHECKED:.+]] = graph.gather %{{.+}}[%arg1] dim 0 wraps : (!graph.tensor<[4], i64>
// CHECK:         %[[RESULT:.+]] = graph.routed_matmul %arg0, %[[STACK]], %[[CHECKED]]
// CHECK-NEXT:    return %[[RESULT]]
func.func @gathered_matrices_are_routed_with_checked_indices_and_rows_apart(
    %x: !x, %ids: !graph.tensor<[b, s], i64>) -> !x {
  %w = graph.weight "w" in "f" at 0 strides [64, 8, 1] : !stack
  %flat = graph.reshape %ids : (!graph.tensor<[b, s], i64>) -> !flat_ids
  %matrices = graph.gather %w[%flat] dim 0 wraps : (!stack, !flat_ids) -> !matrices
  %columns = graph.reshape %x : (!x) -> !columns
  %product = graph.matmul %matrices, %columns : (!matrices, !columns) -> !columns
  %result = graph.reshape %product : (!columns) -> !x
  return %result : !x
}

// CHECK-LABEL: @only_a_clamp_that_cannot_bite_goes
// CHECK:         %[[RANKING:.+]] = graph.argsort
// CHECK:         %[[CLAMPED:.+]] = graph.binary min %[[RANKING]]
// CHECK-NEXT:    return %[[RANKING]], %[[CLAMPED]]
func.func @only_a_clamp_that_cannot_bite_goes(%scores: !scores) -> (!ranking, !ranking) {
  %ranking = graph.argsort %scores : (!scores) -> !ranking
  %three = graph.splat (3 : i64) : !ranking
  %two = graph.splat (2 : i64) : !ranking
  %0 = graph.binary min %ranking, %three : (!ranking, !ranking) -> !ranking
  %1 = graph.binary min %ranking, %two : (!ranking, !ranking) -> !ranking
  return %0, %1 : !ranking, !ranking
}

// CHECK-LABEL: @a_small_index_survives_32_bits
// CHECK-NEXT:    %[[RANKING:.+]] = graph.argsort
// CHECK-NEXT:    return %[[RANKING]]
func.func @a_small_index_survives_32_bits(%scores: !scores) -> !ranking {
  %ranking = graph.argsort %scores : (!scores) -> !ranking
  %0 = graph.cast %ranking : (!ranking) -> !graph.tensor<[n, 4], i32>
  %1 = graph.cast %0 : (!graph.tensor<[n, 4], i32>) -> !ranking
  return %1 : !ranking
}
