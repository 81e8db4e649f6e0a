// RUN: raddle-opt %s --raddle-share-kernels | FileCheck %s

!rows = !graph.tensor<[s, 8], f32>
!halves = !graph.tensor<[s, 8], f16>

// CHECK:     plan.kernel @first
// CHECK-NOT: plan.kernel @same_elsewhere
// CHECK:     plan.kernel @other_function
// CHECK:     plan.kernel @other_wiring
// CHECK:     plan.kernel @other_type
plan.kernel @first {
^bb0(%a: !rows, %b: !rows):
  %0 = graph.binary sub %a, %b : (!rows, !rows) -> !rows loc("layer0")
  plan.yield %0 : !rows
}
plan.kernel @same_elsewhere {
^bb0(%a: !rows, %b: !rows):
  %0 = graph.binary sub %a, %b : (!rows, !rows) -> !rows loc("layer1")
  plan.yield %0 : !rows
}
plan.kernel @other_function {
^bb0(%a: !rows, %b: !rows):
  %0 = graph.binary div %a, %b : (!rows, !rows) -> !rows
  plan.yield %0 : !rows
}
plan.kernel @other_wiring {
^bb0(%a: !rows, %b: !rows):
  %0 = graph.binary sub %b, %a : (!rows, !rows) -> !rows
  plan.yield %0 : !rows
}
plan.kernel @other_type {
^bb0(%a: !halves, %b: !halves):
  %0 = graph.binary sub %a, %b : (!halves, !halves) -> !halves
  plan.yield %0 : !halves
}

// CHECK-LABEL: @launches_follow
// CHECK-NEXT:    plan.launch @first
// CHECK-NEXT:    plan.launch @first
// CHECK-NEXT:    plan.launch @other_wiring
func.func @launches_follow(%x: !rows) -> !rows {
  %0 = plan.launch @first(%x, %x) : (!rows, !rows) -> !rows
  %1 = plan.launch @same_elsewhere(%0, %x) : (!rows, !rows) -> !rows
  %2 = plan.launch @other_wiring(%1, %x) : (!rows, !rows) -> !rows
  return %2 : !rows
}
