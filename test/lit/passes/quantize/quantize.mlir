// RUN: raddle-opt %s --raddle-choose-quantized=bits=4 --split-input-file --verify-diagnostics | FileCheck %s --check-prefix=MARK
// RUN: raddle-opt %s --raddle-choose-quantized=bits=4 --raddle-quantize-weights --split-input-file --verify-diagnostics | FileCheck %s

!rows = !graph.tensor<[s, 64], f32>
!square = !graph.tensor<[64, 64], f32>
!ids = !graph.tensor<[s], i64>

// MARK-LABEL:  @products_share_the_rounding_of_their_rows
// MARK-COUNT-2:  graph.weight {{.*}}graph.bits = 4
// CHECK-LABEL: @products_share_the_rounding_of_their_rows
// CHECK:         %[[ROWS:.+]] = plan.round_rows %arg0 bits 4
// CHECK-NEXT:    plan.quantized_matmul %[[ROWS]]
// CHECK-NOT:     plan.round_rows
// CHECK:         plan.quantized_matmul %[[ROWS]]
func.func @products_share_the_rounding_of_their_rows(%x: !rows) -> (!rows, !rows) {
  %v = graph.weight "v" in "w.bin" at 0 strides [64, 1] : !square
  %w = graph.weight "w" in "w.bin" at 16384 strides [64, 1] : !square
  %a = graph.matmul %x, %v : (!rows, !square) -> !rows
  %b = graph.matmul %x, %w : (!rows, !square) -> !rows
  return %a, %b : !rows, !rows
}

// MARK-LABEL:  @a_table_that_is_only_looked_up_keeps_8_bits
// MARK:          graph.weight {{.*}}graph.bits = 8
// CHECK-LABEL: @a_table_that_is_only_looked_up_keeps_8_bits
// CHECK:         plan.dequantize {{.*}} bits 8
// CHECK:         graph.gather
func.func @a_table_that_is_only_looked_up_keeps_8_bits(%ids: !ids) -> !rows {
  %table = graph.weight "table" in "w.bin" at 0 strides [64, 1] : !square
  %rows = graph.gather %table[%ids] dim 0 : (!square, !ids) -> !rows
  return %rows : !rows
}

// MARK-LABEL:  @a_tied_table_is_stored_once
// MARK:          graph.weight {{.*}}graph.bits = 4{{.*}}graph.ranged
// CHECK-LABEL: @a_tied_table_is_stored_once
// CHECK:         plan.dequantize %[[BLOCKS:.+]] bits 4
// CHECK:         plan.quantized_matmul %{{.+}}, %[[BLOCKS]] bits 4
func.func @a_tied_table_is_stored_once(%ids: !ids) -> !rows {
  %table = graph.weight "table" in "w.bin" at 0 strides [64, 1] : !square
  %rows = graph.gather %table[%ids] dim 0 : (!square, !ids) -> !rows
  %head = graph.transpose %table [1, 0] : (!square) -> !square
  %logits = graph.matmul %rows, %head : (!rows, !square) -> !rows
  return %logits : !rows
}

// -----

!rows = !graph.tensor<[s, 8], f32>
!small = !graph.tensor<[8, 8], f32>

// MARK-LABEL:  @a_small_matrix_is_left_alone
// MARK-NOT:      graph.bits
// CHECK-LABEL: @a_small_matrix_is_left_alone
// CHECK:         graph.matmul
// expected-warning @below {{--quantize changes nothing}}
module {
  func.func @a_small_matrix_is_left_alone(%x: !rows) -> !rows {
    %w = graph.weight "w" in "w.bin" at 0 strides [8, 1] : !small
    %y = graph.matmul %x, %w : (!rows, !small) -> !rows
    return %y : !rows
  }
}
