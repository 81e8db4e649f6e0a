// RUN: raddle-opt %s --raddle-fuse --split-input-file | FileCheck %s

!rows = !graph.tensor<[s, 8], f32>
!column = !graph.tensor<[s, 1], f32>

// CHECK:       plan.kernel @reduce_0
// CHECK:         graph.binary add
// CHECK-NEXT:    graph.reduce max
// CHECK:         graph.reduce sum
// CHECK-LABEL: @row_reductions_are_sweeps_of_one_kernel
// CHECK-NEXT:    %[[OUT:.+]] = plan.launch @reduce_0(%arg0, %arg1)
// CHECK-NEXT:    return %[[OUT]]
func.func @row_reductions_are_sweeps_of_one_kernel(%a: !rows, %b: !rows) -> !rows {
  %x = graph.binary add %a, %b : (!rows, !rows) -> !rows
  %max = graph.reduce max %x [1] : (!rows) -> !column
  %maxes = graph.broadcast %max : (!column) -> !rows
  %shifted = graph.binary sub %x, %maxes : (!rows, !rows) -> !rows
  %exp = graph.unary exp %shifted : (!rows) -> !rows
  %sum = graph.reduce sum %exp [1] : (!rows) -> !column
  %sums = graph.broadcast %sum : (!column) -> !rows
  %out = graph.binary div %exp, %sums : (!rows, !rows) -> !rows
  return %out : !rows
}

// -----

!rows = !graph.tensor<[s, 8], f32>
!row = !graph.tensor<[1, 8], f32>

// CHECK-LABEL: @what_every_row_would_repeat_is_stored
// CHECK-NEXT:    %[[SUM:.+]] = plan.launch @reduce_0(%arg0)
// CHECK-NEXT:    plan.launch @pointwise_1(%[[SUM]], %arg0)
func.func @what_every_row_would_repeat_is_stored(%x: !rows) -> !rows {
  %sum = graph.reduce sum %x [0] : (!rows) -> !row
  %sums = graph.broadcast %sum : (!row) -> !rows
  %out = graph.binary div %x, %sums : (!rows, !rows) -> !rows
  return %out : !rows
}

// -----

!square = !graph.tensor<[s, s], f32>

// CHECK-LABEL: @what_is_read_at_two_indices_is_stored
// CHECK-NEXT:    %[[EXP:.+]] = plan.launch @pointwise_0(%arg0)
// CHECK-NEXT:    plan.launch @pointwise_1(%[[EXP]])
func.func @what_is_read_at_two_indices_is_stored(%x: !square) -> !square {
  %exp = graph.unary exp %x : (!square) -> !square
  %flipped = graph.transpose %exp [1, 0] : (!square) -> !square
  %out = graph.binary add %exp, %flipped : (!square, !square) -> !square
  return %out : !square
}

// -----

!vector = !graph.tensor<[4], f32>

// CHECK-LABEL: @borrowed_outputs_are_copied
// CHECK-NEXT:    %[[INPUT:.+]] = plan.launch @reshape_0(%arg0)
// CHECK-NEXT:    %[[NEG:.+]]:2 = plan.launch @reshape_1(%arg0)
// CHECK-NEXT:    return %[[INPUT]], %[[NEG]]#1, %[[NEG]]#0
func.func @borrowed_outputs_are_copied(%x: !vector) -> (!vector, !vector, !vector) {
  %neg = graph.unary neg %x : (!vector) -> !vector
  return %x, %neg, %neg : !vector, !vector, !vector
}

// -----

!vector = !graph.tensor<[4], f32>
!indices = !graph.tensor<[4], i64>

// CHECK-LABEL: @launch_names_its_fault_sites
// CHECK-NEXT:    plan.launch @gather_0({{.+}}) {faultSites = ["node 'embed' (model.py:7)"]}
func.func @launch_names_its_fault_sites(%x: !vector, %i: !indices) -> !vector {
  %out = graph.gather %x[%i] dim 0 : (!vector, !indices) -> !vector loc("embed"("model.py":7:0))
  return %out : !vector
}

// -----

!rows = !graph.tensor<[s, 8], f32>
!column = !graph.tensor<[s, 1], f32>

// CHECK-LABEL: @residual_is_a_second_result_of_the_norm
// CHECK-NEXT:    %[[BOTH:.+]]:2 = plan.launch @reduce_0(%arg0, %arg1)
// CHECK-NEXT:    return %[[BOTH]]#1, %[[BOTH]]#0
func.func @residual_is_a_second_result_of_the_norm(%a: !rows, %b: !rows) -> (!rows, !rows) {
  %x = graph.binary add %a, %b : (!rows, !rows) -> !rows
  %sum = graph.reduce sum %x [1] : (!rows) -> !column
  %sums = graph.broadcast %sum : (!column) -> !rows
  %out = graph.binary div %x, %sums : (!rows, !rows) -> !rows
  return %x, %out : !rows, !rows
}
