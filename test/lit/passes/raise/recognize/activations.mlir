// RUN: raddle-opt %s --raddle-simplify=keep-layouts --raddle-recognize | FileCheck %s

!x = !graph.tensor<[s, 8], f32>

// CHECK-LABEL: @gelu
// CHECK-NEXT:    %[[GELU:.+]] = graph.activation gelu %arg0
// CHECK-NEXT:    return %[[GELU]]
func.func @gelu(%x: !x) -> !x {
  %root = graph.splat(1.4142135 : f32) : !x
  %one = graph.splat(1.0 : f32) : !x
  %half = graph.splat(0.5 : f32) : !x
  %0 = graph.binary div %x, %root : (!x, !x) -> !x
  %1 = graph.unary erf %0 : (!x) -> !x
  %2 = graph.binary add %one, %1 : (!x, !x) -> !x
  %3 = graph.binary mul %x, %2 : (!x, !x) -> !x
  %4 = graph.binary mul %3, %half : (!x, !x) -> !x
  return %4 : !x
}

// CHECK-LABEL: @another_constant_is_not_gelu
// CHECK-NOT:     graph.activation
func.func @another_constant_is_not_gelu(%x: !x) -> !x {
  %root = graph.splat(1.4142 : f32) : !x
  %one = graph.splat(1.0 : f32) : !x
  %half = graph.splat(0.5 : f32) : !x
  %0 = graph.binary div %x, %root : (!x, !x) -> !x
  %1 = graph.unary erf %0 : (!x) -> !x
  %2 = graph.binary add %one, %1 : (!x, !x) -> !x
  %3 = graph.binary mul %x, %2 : (!x, !x) -> !x
  %4 = graph.binary mul %3, %half : (!x, !x) -> !x
  return %4 : !x
}

// CHECK-LABEL: @factored_tanh_gelu_of_a_product
// CHECK-NEXT:    %[[X:.+]] = graph.binary mul %arg0, %arg1
// CHECK-NEXT:    %[[GELU:.+]] = graph.activation geluTanh %[[X]]
// CHECK-NEXT:    return %[[GELU]]
func.func @factored_tanh_gelu_of_a_product(%a: !x, %b: !x) -> !x {
  %x = graph.binary mul %a, %b : (!x, !x) -> !x
  %outer = graph.splat(0.79788456 : f32) : !x
  %inner = graph.splat(0.044715 : f32) : !x
  %one = graph.splat(1.0 : f32) : !x
  %half = graph.splat(0.5 : f32) : !x
  %0 = graph.binary mul %x, %inner : (!x, !x) -> !x
  %1 = graph.binary mul %0, %x : (!x, !x) -> !x
  %2 = graph.binary add %1, %one : (!x, !x) -> !x
  %3 = graph.binary mul %x, %outer : (!x, !x) -> !x
  %4 = graph.binary mul %3, %2 : (!x, !x) -> !x
  %5 = graph.unary tanh %4 : (!x) -> !x
  %6 = graph.binary add %5, %one : (!x, !x) -> !x
  %7 = graph.binary mul %x, %half : (!x, !x) -> !x
  %8 = graph.binary mul %7, %6 : (!x, !x) -> !x
  return %8 : !x
}

// CHECK-LABEL: @swiglu
// CHECK-NEXT:    %[[GATED:.+]] = graph.swiglu %arg0, %arg1
// CHECK-NEXT:    return %[[GATED]]
func.func @swiglu(%gate: !x, %up: !x) -> !x {
  %0 = graph.unary sigmoid %gate : (!x) -> !x
  %1 = graph.binary mul %0, %gate : (!x, !x) -> !x
  %2 = graph.binary mul %up, %1 : (!x, !x) -> !x
  return %2 : !x
}

// CHECK-LABEL: @another_gate_is_not_silu
// CHECK-NEXT:    graph.unary sigmoid
// CHECK-NEXT:    graph.binary mul
func.func @another_gate_is_not_silu(%gate: !x, %up: !x) -> !x {
  %0 = graph.unary sigmoid %gate : (!x) -> !x
  %1 = graph.binary mul %0, %up : (!x, !x) -> !x
  return %1 : !x
}
