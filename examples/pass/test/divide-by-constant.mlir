// RUN: %opt %s --load-pass-plugin=%plugin \
// RUN:   --pass-pipeline='builtin.module(func.func(example-divide-by-constant))' | FileCheck %s

!x = !graph.tensor<[n, 64], f32>

// CHECK-LABEL: @a_power_of_two_is_inverted
// CHECK-SAME:    (%[[X:.+]]: !graph.tensor
// CHECK:         %[[INVERSE:.+]] = graph.splat(1.250000e-01 : f32)
// CHECK-NEXT:    graph.binary mul %[[X]], %[[INVERSE]]
func.func @a_power_of_two_is_inverted(%x: !x) -> !x {
  %eight = graph.splat(8.0 : f32) : !x
  %y = graph.binary div %x, %eight : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @a_rounded_inverse_is_not_used
// CHECK:         graph.binary div
func.func @a_rounded_inverse_is_not_used(%x: !x) -> !x {
  %three = graph.splat(3.0 : f32) : !x
  %y = graph.binary div %x, %three : (!x, !x) -> !x
  return %y : !x
}
