// RUN: raddle-opt %s --raddle-simplify | FileCheck %s

!row = !graph.tensor<[1, 1, 8], f32>
!column = !graph.tensor<[1, s, 1], f32>
!full = !graph.tensor<[b, s, 8], f32>

// CHECK-LABEL: @work_happens_on_the_smallest_shape
// CHECK:         graph.unary exp %arg0
// CHECK:         %[[SUM:.+]] = graph.binary add {{.+}} -> !graph.tensor<[1, s, 8], f32>
// CHECK-NEXT:    graph.broadcast %[[SUM]]
func.func @work_happens_on_the_smallest_shape(%row: !row, %column: !column) -> !full {
  %0 = graph.broadcast %row : (!row) -> !full
  %1 = graph.broadcast %column : (!column) -> !full
  %2 = graph.unary exp %0 : (!full) -> !full
  %3 = graph.binary add %2, %1 : (!full, !full) -> !full
  return %3 : !full
}

!flat = !graph.tensor<[b*s, 8], f32>
!half = !graph.tensor<[b*s, 4], f32>

// CHECK-LABEL: @views_go_first
// CHECK-NEXT:    graph.slice %arg0 dim 2 from <4>
// CHECK-NEXT:    graph.reshape {{.+}} -> !graph.tensor<[1, 4], f32>
// CHECK-NEXT:    graph.broadcast
// CHECK-NEXT:    return
func.func @views_go_first(%row: !row) -> !half {
  %0 = graph.broadcast %row : (!row) -> !full
  %1 = graph.reshape %0 : (!full) -> !flat
  %2 = graph.slice %1 dim 1 from <4> step 1 : (!flat) -> !half
  return %2 : !half
}

// CHECK-LABEL: @merging_repeats_with_data_stays
// CHECK-NEXT:    graph.broadcast
// CHECK-NEXT:    graph.reshape
func.func @merging_repeats_with_data_stays(%column: !column) -> !flat {
  %0 = graph.broadcast %column : (!column) -> !full
  %1 = graph.reshape %0 : (!full) -> !flat
  return %1 : !flat
}

!table = !graph.tensor<[11, 8], f32>
!once = !graph.tensor<[1, s], i64>
!ids = !graph.tensor<[b, s], i64>

// CHECK-LABEL: @repeated_indices_are_looked_up_once
// CHECK-NEXT:    %[[ROWS:.+]] = graph.gather %arg0[%arg1]
// CHECK-NEXT:    graph.broadcast %[[ROWS]]
func.func @repeated_indices_are_looked_up_once(%table: !table, %once: !once) -> !full {
  %ids = graph.broadcast %once : (!once) -> !ids
  %0 = graph.gather %table[%ids] dim 0 : (!table, !ids) -> !full
  return %0 : !full
}

// CHECK-LABEL: @extreme_is_taken_before_repeating
// CHECK-NEXT:    %[[TOP:.+]] = graph.reduce max %arg0 [1]
// CHECK-NEXT:    graph.broadcast %[[TOP]]
func.func @extreme_is_taken_before_repeating(%x: !graph.tensor<[1, s], f32>) -> !graph.tensor<[b, 1], f32> {
  %0 = graph.broadcast %x : (!graph.tensor<[1, s], f32>) -> !graph.tensor<[b, s], f32>
  %1 = graph.reduce max %0 [1] : (!graph.tensor<[b, s], f32>) -> !graph.tensor<[b, 1], f32>
  return %1 : !graph.tensor<[b, 1], f32>
}
