// RUN: raddle-opt %s --raddle-simplify | FileCheck %s

!f = !graph.tensor<[s], f32>
!h = !graph.tensor<[s], bf16>
!truth = !graph.tensor<[s], i1>

// CHECK-LABEL: @identity_elements_go
// CHECK-NEXT:    return %arg0, %arg1
func.func @identity_elements_go(%x: !f, %c: !truth) -> (!f, !truth) {
  %zero = graph.splat(0.0 : f32) : !f
  %one = graph.splat(1.0 : f32) : !f
  %true = graph.splat(true) : !truth
  %0 = graph.binary mul %one, %x : (!f, !f) -> !f
  %1 = graph.binary add %0, %zero : (!f, !f) -> !f
  %2 = graph.select %true, %1, %one : (!truth, !f, !f) -> !f
  %3 = graph.binary and %true, %c : (!truth, !truth) -> !truth
  return %2, %3 : !f, !truth
}

// CHECK-LABEL: @float_times_zero_may_be_nan
// CHECK:         graph.binary mul
func.func @float_times_zero_may_be_nan(%x: !f) -> !f {
  %zero = graph.splat(0.0 : f32) : !f
  %0 = graph.binary mul %x, %zero : (!f, !f) -> !f
  return %0 : !f
}

// CHECK-LABEL: @powers_expand
// CHECK-NEXT:    %[[SQUARE:.+]] = graph.binary mul %arg0, %arg0
// CHECK-NEXT:    %[[CUBE:.+]] = graph.binary mul %[[SQUARE]], %arg0
// CHECK-NEXT:    %[[ROOT:.+]] = graph.unary rsqrt %[[CUBE]]
// CHECK-NEXT:    return %[[ROOT]]
func.func @powers_expand(%x: !f) -> !f {
  %three = graph.splat(3.0 : f32) : !f
  %half = graph.splat(0.5 : f32) : !f
  %one = graph.splat(1.0 : f32) : !f
  %0 = graph.binary pow %x, %three : (!f, !f) -> !f
  %1 = graph.binary pow %0, %half : (!f, !f) -> !f
  %2 = graph.binary div %one, %1 : (!f, !f) -> !f
  return %2 : !f
}

// CHECK-LABEL: @only_lossless_round_trips_go
// CHECK-NEXT:    %[[NARROW:.+]] = graph.cast %arg1
// CHECK-NEXT:    %[[ROUNDED:.+]] = graph.cast %[[NARROW]]
// CHECK-NEXT:    return %arg0, %[[ROUNDED]]
func.func @only_lossless_round_trips_go(%h: !h, %f: !f) -> (!h, !f) {
  %wide = graph.cast %h : (!h) -> !f
  %same = graph.cast %wide : (!f) -> !h
  %narrow = graph.cast %f : (!f) -> !h
  %rounded = graph.cast %narrow : (!h) -> !f
  return %same, %rounded : !h, !f
}

// CHECK-LABEL: @negated_condition_swaps
// CHECK-NEXT:    graph.select %arg0, %arg2, %arg1
func.func @negated_condition_swaps(%c: !truth, %x: !f, %y: !f) -> !f {
  %not = graph.unary not %c : (!truth) -> !truth
  %0 = graph.select %not, %x, %y : (!truth, !f, !f) -> !f
  return %0 : !f
}
