// RUN: raddle-opt %s --raddle-fuse --split-input-file --verify-diagnostics | FileCheck %s

!rows = !graph.tensor<[s, 8], f32>
!column = !graph.tensor<[s, 1], f32>
!square = !graph.tensor<[8, 8], f32>

// CHECK:       plan.kernel @matmul_0
// CHECK:         graph.matmul
// CHECK-NEXT:    graph.binary add
// CHECK-NEXT:    plan.yield
// CHECK-LABEL: @residual_goes_with_the_product_and_not_the_norm
// CHECK-NEXT:    %[[SUM:.+]] = plan.launch @matmul_0(%arg0, %arg1)
// CHECK-NEXT:    plan.launch @reduce_1(%[[SUM]])
// CHECK-NEXT:    return
func.func @residual_goes_with_the_product_and_not_the_norm(%x: !rows, %w: !square) -> !rows {
  %product = graph.matmul %x, %w : (!rows, !square) -> !rows
  %sum = graph.binary add %product, %x : (!rows, !rows) -> !rows
  %squares = graph.binary mul %sum, %sum : (!rows, !rows) -> !rows
  %power = graph.reduce sum %squares [1] : (!rows) -> !column
  %powers = graph.broadcast %power : (!column) -> !rows
  %out = graph.binary div %sum, %powers : (!rows, !rows) -> !rows
  return %out : !rows
}

// -----

!rows = !graph.tensor<[s, 8], f32>
!square = !graph.tensor<[8, 8], f32>

// CHECK-LABEL: @one_product_to_a_kernel_and_no_arithmetic_before_it
// CHECK-NEXT:    %[[X:.+]] = plan.launch @pointwise_0(%arg0)
// CHECK-NEXT:    %[[GATE:.+]] = plan.launch @matmul_1(%[[X]], %arg1)
// CHECK-NEXT:    plan.launch @matmul_2(%arg1, %[[X]], %[[GATE]])
// CHECK-NEXT:    return
func.func @one_product_to_a_kernel_and_no_arithmetic_before_it(%a: !rows, %w: !square) -> !rows {
  %x = graph.unary exp %a : (!rows) -> !rows
  %gate = graph.matmul %x, %w : (!rows, !square) -> !rows
  %flipped = graph.transpose %w [1, 0] : (!square) -> !square
  %up = graph.matmul %x, %flipped : (!rows, !square) -> !rows
  %out = graph.binary mul %gate, %up : (!rows, !rows) -> !rows
  return %out : !rows
}

// -----

!heads = !graph.tensor<[1, s, 1, 8], f32>
!bias = !graph.tensor<[1, 1, s, s], f32>
!positions = !graph.tensor<[1, 1, s, s], i64>
!mask = !graph.tensor<[1, 1, s, s], i1>

// CHECK-COUNT-2: graph.compare le
// CHECK-LABEL: @mask_is_computed_by_each_attention
// CHECK-NEXT:    %[[FIRST:.+]] = plan.launch @attention_0(%arg0)
// CHECK-NEXT:    plan.launch @attention_1(%[[FIRST]])
// CHECK-NEXT:    return
func.func @mask_is_computed_by_each_attention(%x: !heads) -> !heads {
  %iota = graph.iota : !graph.tensor<[s], i64>
  %row = graph.reshape %iota : (!graph.tensor<[s], i64>) -> !graph.tensor<[1, 1, 1, s], i64>
  %keys = graph.broadcast %row : (!graph.tensor<[1, 1, 1, s], i64>) -> !positions
  %queries = graph.transpose %keys [0, 1, 3, 2] : (!positions) -> !positions
  %mask = graph.compare le %keys, %queries : (!positions, !positions) -> !mask
  %zero = graph.splat(0.0 : f32) : !bias
  %never = graph.splat(0xFF800000 : f32) : !bias
  %bias = graph.select %mask, %zero, %never : (!mask, !bias, !bias) -> !bias
  %y = graph.attention %x, %x, %x, %bias scale 1.0 : (!heads, !heads, !heads, !bias) -> !heads
  %z = graph.attention %y, %y, %y, %bias scale 1.0 : (!heads, !heads, !heads, !bias) -> !heads
  return %z : !heads
}

// -----

!vector = !graph.tensor<[4], f32>
func.func @composites_must_be_decomposed(%x: !vector) -> !vector {
  // expected-error @+1 {{must be decomposed before fusion}}
  %out = graph.softmax %x : (!vector) -> !vector
  return %out : !vector
}

// -----

!vector = !graph.tensor<[4], f32>
func.func @weights_must_be_stored() -> !vector {
  // expected-error @+1 {{must be stored before fusion}}
  %out = graph.weight "w" in "model.bin" at 0 strides [1] : !vector
  return %out : !vector
}
