// RUN: raddle-opt %s --raddle-simplify | FileCheck %s

!x = !graph.tensor<[b, s, 8], f32>
!flat = !graph.tensor<[b*s, 8], f32>
!w = !graph.tensor<[8, 8], f32>
!bias = !graph.tensor<[1, 8], f32>

// CHECK-LABEL: @batch_and_sequence_come_back
// CHECK-NEXT:    %[[PRODUCT:.+]] = graph.matmul %arg0, %arg1
// CHECK:         %[[SUM:.+]] = graph.binary add %[[PRODUCT]]
// CHECK-NEXT:    return %[[SUM]]
func.func @batch_and_sequence_come_back(%x: !x, %w: !w, %bias: !bias) -> !x {
  %rows = graph.reshape %x : (!x) -> !flat
  %product = graph.matmul %rows, %w : (!flat, !w) -> !flat
  %spread = graph.broadcast %bias : (!bias) -> !flat
  %sum = graph.binary add %spread, %product : (!flat, !flat) -> !flat
  %0 = graph.reshape %sum : (!flat) -> !x
  return %0 : !x
}

!w1 = !graph.tensor<[1, 8, 8], f32>
!wb = !graph.tensor<[b, 8, 8], f32>

// CHECK-LABEL: @repeated_rhs_is_shared
// CHECK-NEXT:    graph.matmul %arg0, %arg1
// CHECK-NEXT:    return
func.func @repeated_rhs_is_shared(%x: !x, %w: !w) -> !x {
  %one = graph.reshape %w : (!w) -> !w1
  %many = graph.broadcast %one : (!w1) -> !wb
  %0 = graph.matmul %x, %many : (!x, !wb) -> !x
  return %0 : !x
}

!heads = !graph.tensor<[b, 4, 8, 8], f32>
!stack = !graph.tensor<[4*b, 8, 8], f32>

// CHECK-LABEL: @heads_come_back
// CHECK-NEXT:    graph.matmul %arg0, %arg1
// CHECK-NEXT:    return
func.func @heads_come_back(%x: !heads, %y: !heads) -> !heads {
  %lhs = graph.reshape %x : (!heads) -> !stack
  %rhs = graph.reshape %y : (!heads) -> !stack
  %product = graph.matmul %lhs, %rhs : (!stack, !stack) -> !stack
  %0 = graph.reshape %product : (!stack) -> !heads
  return %0 : !heads
}

!column = !graph.tensor<[8, 1], f32>

// CHECK-LABEL: @outer_product_is_pointwise
// CHECK-NOT:     graph.matmul
// CHECK:         graph.binary mul
func.func @outer_product_is_pointwise(%column: !column, %row: !bias) -> !w {
  %0 = graph.matmul %column, %row : (!column, !bias) -> !w
  return %0 : !w
}
