// RUN: raddle-opt %s --raddle-fuse=libraries --split-input-file | FileCheck %s

!rows = !graph.tensor<[s, 8], f32>
!row = !graph.tensor<[1, 8], f32>
!square = !graph.tensor<[8, 8], f32>

// CHECK:       plan.kernel @matmul_0
// CHECK:         graph.matmul
// CHECK:         graph.binary add
// CHECK-NEXT:    graph.binary add
// CHECK-NEXT:    graph.activation geluTanh
// CHECK-NEXT:    plan.yield
// CHECK-LABEL: @epilogue_holds_only_what_the_library_can_apply
// CHECK-NEXT:    %[[CALL:.+]] = plan.launch @matmul_0
// CHECK-NEXT:    plan.launch @pointwise_1(%[[CALL]])
func.func @epilogue_holds_only_what_the_library_can_apply(%x: !rows, %w: !square, %b: !row) -> !rows {
  %product = graph.matmul %x, %w : (!rows, !square) -> !rows
  %bias = graph.broadcast %b : (!row) -> !rows
  %biased = graph.binary add %product, %bias : (!rows, !rows) -> !rows
  %residual = graph.binary add %x, %biased : (!rows, !rows) -> !rows
  %active = graph.activation geluTanh %residual : (!rows) -> !rows
  %out = graph.unary exp %active : (!rows) -> !rows
  return %out : !rows
}

// -----

!heads = !graph.tensor<[2, s, 4], f32>
!swapped = !graph.tensor<[s, 2, 4], f32>
!rows = !graph.tensor<[s, 8], f32>
!square = !graph.tensor<[8, 8], f32>

// CHECK-LABEL: @view_without_strides_is_copied
// CHECK-NEXT:    %[[COPY:.+]] = plan.launch @reshape_0(%arg0)
// CHECK-NEXT:    plan.launch @matmul_1(%[[COPY]], %arg1)
func.func @view_without_strides_is_copied(%x: !heads, %w: !square) -> !rows {
  %swapped = graph.transpose %x [1, 0, 2] : (!heads) -> !swapped
  %rows = graph.reshape %swapped : (!swapped) -> !rows
  %out = graph.matmul %rows, %w : (!rows, !square) -> !rows
  return %out : !rows
}

// -----

!square = !graph.tensor<[8, 8], f32>

// CHECK-LABEL: @second_product_is_the_addend_of_the_first
// CHECK-NEXT:    %[[SECOND:.+]] = plan.launch @matmul_0(%arg1)
// CHECK-NEXT:    plan.launch @matmul_1(%arg0, %[[SECOND]])
// CHECK-NEXT:    return
func.func @second_product_is_the_addend_of_the_first(%x: !square, %y: !square) -> !square {
  %first = graph.matmul %x, %x : (!square, !square) -> !square
  %second = graph.matmul %y, %y : (!square, !square) -> !square
  %out = graph.binary add %first, %second : (!square, !square) -> !square
  return %out : !square
}

// -----

!square = !graph.tensor<[8, 8], f32>
!narrow = !graph.tensor<[8, 8], bf16>

// CHECK-LABEL: @weight_is_converted_where_it_is_read_but_for_a_library
// CHECK:         %[[WIDE:.+]] = plan.launch @pointwise_0(%[[W:.+]])
// CHECK-NEXT:    plan.launch @matmul_1(%arg0, %[[WIDE]])
// CHECK:         plan.launch @pointwise_2(%{{.+}}, %{{.+}})
// CHECK-NEXT:    return
func.func @weight_is_converted_where_it_is_read_but_for_a_library(%x: !square) -> !square {
  %w = plan.weight : !narrow {
    %0 = graph.weight "w" in "model.bin" at 0 strides [8, 1] : !narrow
    plan.yield %0 : !narrow
  }
  %wide = graph.cast %w : (!narrow) -> !square
  %product = graph.matmul %x, %wide : (!square, !square) -> !square
  %gain = graph.cast %w : (!narrow) -> !square
  %flipped = graph.transpose %gain [1, 0] : (!square) -> !square
  %scaled = graph.binary mul %product, %flipped : (!square, !square) -> !square
  %out = graph.binary add %scaled, %gain : (!square, !square) -> !square
  return %out : !square
}
