// RUN: raddle-opt %s --raddle-split-sums=always --split-input-file | FileCheck %s

!matrix = !graph.tensor<[768, 3072], f32>
!total = !graph.tensor<[1, 1], f32>

// CHECK-LABEL: @a_matrix_is_summed_by_rows
// CHECK-NEXT:    %[[ROWS:.+]] = graph.reduce sum %arg0 [1]
// CHECK-NEXT:    %[[STORED:.+]] = plan.barrier %[[ROWS]]
// CHECK-NEXT:    graph.reduce sum %[[STORED]] [0]
func.func @a_matrix_is_summed_by_rows(%x: !matrix) -> !total {
  %sum = graph.reduce sum %x [0, 1] : (!matrix) -> !total
  return %sum : !total
}

// -----

!run = !graph.tensor<[20000], bf16>
!total = !graph.tensor<[1], bf16>

// CHECK-LABEL: @a_long_run_is_padded_and_its_parts_are_f32
// CHECK:         graph.concat {{.*}} -> !graph.tensor<[20480], f32>
// CHECK:         plan.barrier {{.*}} : !graph.tensor<[5, 1], f32>
// CHECK:         graph.cast {{.*}} -> !graph.tensor<[1], bf16>
func.func @a_long_run_is_padded_and_its_parts_are_f32(%x: !run) -> !total {
  %sum = graph.reduce sum %x [0] : (!run) -> !total
  return %sum : !total
}

// -----

!tokens = !graph.tensor<[b, 128, 768], f32>
!bias = !graph.tensor<[1, 1, 768], f32>

// CHECK-LABEL: @columns_are_summed_a_few_rows_at_a_time
// CHECK-NOT:     graph.concat
// CHECK:         graph.reduce sum {{.*}} [1] : (!graph.tensor<[{{.*}}, 16, 768], f32>)
// CHECK-NEXT:    plan.barrier
// CHECK-NEXT:    graph.reduce sum {{.*}} [0]
func.func @columns_are_summed_a_few_rows_at_a_time(%x: !tokens) -> !bias {
  %sum = graph.reduce sum %x [0, 1] : (!tokens) -> !bias
  return %sum : !bias
}

// -----

!logits = !graph.tensor<[64, 50257], f32>
!column = !graph.tensor<[64, 1], f32>
!row = !graph.tensor<[1, 50257], f32>
!total = !graph.tensor<[1, 1], f32>

// CHECK-LABEL: @many_results_few_rows_and_maxima_stay
// CHECK-NOT:     plan.barrier
func.func @many_results_few_rows_and_maxima_stay(%x: !logits) -> (!column, !row, !total) {
  %rows = graph.reduce sum %x [1] : (!logits) -> !column
  %columns = graph.reduce sum %x [0] : (!logits) -> !row
  %top = graph.reduce max %x [0, 1] : (!logits) -> !total
  return %rows, %columns, %top : !column, !row, !total
}
