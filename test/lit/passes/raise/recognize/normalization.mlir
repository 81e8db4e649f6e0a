// RUN: raddle-opt %s --raddle-simplify=keep-layouts --raddle-recognize | FileCheck %s

!x = !graph.tensor<[8, 8], f32>
!h = !graph.tensor<[8, 8], bf16>
!column = !graph.tensor<[8, 1], f32>
!row = !graph.tensor<[1, 8], f32>

// CHECK-LABEL: @rms_norm_takes_in_its_casts
// CHECK-NEXT:    %[[NORM:.+]] = graph.norm %arg0 epsilon 2.500000e-01
// CHECK-NEXT:    return %[[NORM]]
func.func @rms_norm_takes_in_its_casts(%h: !h) -> !h {
  %count = graph.splat(8.0 : f32) : !column
  %epsilon = graph.splat(0.25 : f32) : !column
  %x = graph.cast %h : (!h) -> !x
  %0 = graph.binary mul %x, %x : (!x, !x) -> !x
  %1 = graph.reduce sum %0 [1] : (!x) -> !column
  %2 = graph.binary div %1, %count : (!column, !column) -> !column
  %3 = graph.binary add %2, %epsilon : (!column, !column) -> !column
  %4 = graph.unary rsqrt %3 : (!column) -> !column
  %5 = graph.broadcast %4 : (!column) -> !x
  %6 = graph.binary mul %5, %x : (!x, !x) -> !x
  %7 = graph.cast %6 : (!x) -> !h
  return %7 : !h
}

// CHECK-LABEL: @layer_norm_down_columns
// CHECK-NEXT:    %[[ROWS:.+]] = graph.transpose %arg0 [1, 0]
// CHECK-NEXT:    %[[NORM:.+]] = graph.norm centered %[[ROWS]] epsilon 2.500000e-01
// CHECK-NEXT:    graph.transpose %[[NORM]] [1, 0]
func.func @layer_norm_down_columns(%x: !x) -> !x {
  %eighth = graph.splat(0.125 : f32) : !row
  %epsilon = graph.splat(0.25 : f32) : !row
  %0 = graph.reduce sum %x [0] : (!x) -> !row
  %1 = graph.binary mul %0, %eighth : (!row, !row) -> !row
  %mean = graph.broadcast %1 : (!row) -> !x
  %d = graph.binary sub %x, %mean : (!x, !x) -> !x
  %2 = graph.binary mul %d, %d : (!x, !x) -> !x
  %3 = graph.reduce sum %2 [0] : (!x) -> !row
  %4 = graph.binary mul %3, %eighth : (!row, !row) -> !row
  %5 = graph.binary add %4, %epsilon : (!row, !row) -> !row
  %6 = graph.unary sqrt %5 : (!row) -> !row
  %7 = graph.broadcast %6 : (!row) -> !x
  %8 = graph.binary div %d, %7 : (!x, !x) -> !x
  return %8 : !x
}

// CHECK-LABEL: @unbiased_variance_is_no_norm
// CHECK-NOT:     graph.norm
func.func @unbiased_variance_is_no_norm(%x: !x) -> !x {
  %count = graph.splat(7.0 : f32) : !column
  %0 = graph.binary mul %x, %x : (!x, !x) -> !x
  %1 = graph.reduce sum %0 [1] : (!x) -> !column
  %2 = graph.binary div %1, %count : (!column, !column) -> !column
  %3 = graph.unary rsqrt %2 : (!column) -> !column
  %4 = graph.broadcast %3 : (!column) -> !x
  %5 = graph.binary mul %x, %4 : (!x, !x) -> !x
  return %5 : !x
}

// CHECK-LABEL: @statistic_spread_the_other_way_is_no_norm
// CHECK-NOT:     graph.norm
func.func @statistic_spread_the_other_way_is_no_norm(%x: !x) -> !x {
  %count = graph.splat(8.0 : f32) : !column
  %0 = graph.binary mul %x, %x : (!x, !x) -> !x
  %1 = graph.reduce sum %0 [1] : (!x) -> !column
  %2 = graph.binary div %1, %count : (!column, !column) -> !column
  %3 = graph.unary rsqrt %2 : (!column) -> !column
  %4 = graph.reshape %3 : (!column) -> !row
  %5 = graph.broadcast %4 : (!row) -> !x
  %6 = graph.binary mul %x, %5 : (!x, !x) -> !x
  return %6 : !x
}

// CHECK-LABEL: @softmax
// CHECK-NEXT:    %[[SOFTMAX:.+]] = graph.softmax %arg0
// CHECK-NEXT:    return %[[SOFTMAX]]
func.func @softmax(%x: !x) -> !x {
  %0 = graph.reduce max %x [1] : (!x) -> !column
  %1 = graph.broadcast %0 : (!column) -> !x
  %2 = graph.binary sub %x, %1 : (!x, !x) -> !x
  %3 = graph.unary exp %2 : (!x) -> !x
  %4 = graph.reduce sum %3 [1] : (!x) -> !column
  %5 = graph.broadcast %4 : (!column) -> !x
  %6 = graph.binary div %3, %5 : (!x, !x) -> !x
  return %6 : !x
}
