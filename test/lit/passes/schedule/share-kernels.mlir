// RUN: raddle-opt %s --raddle-share-kernels | FileCheck %s

!rows = !graph.tensor<[s, 8], f32>
!halves = !graph.tensor<[s, 8], f16>

// CHECK:     plan.kernel @first
// CHECK-NOT: plan.kernel @same_elsewhere
// CHECK:     plan.kernel @other_function
// CHECK-NOT: plan.kernel @other_order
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
plan.kernel @other_order {
^bb0(%a: !rows, %b: !rows):
  %0 = graph.binary sub %b, %a : (!rows, !rows) -> !rows
  plan.yield %0 : !rows
}
plan.kernel @other_wiring {
^bb0(%a: !rows, %b: !rows):
  %0 = graph.binary sub %a, %a : (!rows, !rows) -> !rows
  plan.yield %0 : !rows
}
plan.kernel @other_type {
^bb0(%a: !halves, %b: !halves):
  %0 = graph.binary sub %a, %b : (!halves, !halves) -> !halves
  plan.yield %0 : !halves
}

// CHECK-LABEL: @launches_follow
// CHECK-NEXT:    plan.launch @first
// CHECK-NEXT:    %[[SECOND:.+]] = plan.launch @first
// CHECK-NEXT:    plan.launch @first(%arg0, %[[SECOND]])
func.func @launches_follow(%x: !rows) -> !rows {
  %0 = plan.launch @first(%x, %x) : (!rows, !rows) -> !rows
  %1 = plan.launch @same_elsewhere(%0, %x) : (!rows, !rows) -> !rows
  %2 = plan.launch @other_order(%1, %x) : (!rows, !rows) -> !rows
  return %2 : !rows
}

!ids = !graph.tensor<[s], i64>
plan.kernel @checks {
^bb0(%a: !ids, %b: !ids):
  %0 = graph.binary div %a, %b : (!ids, !ids) -> !ids
  %1 = graph.binary rem %a, %b : (!ids, !ids) -> !ids
  %2 = graph.binary sub %1, %0 : (!ids, !ids) -> !ids
  plan.yield %2 : !ids
}

// CHECK:       graph.binary rem
// CHECK-NEXT:  graph.binary div
// CHECK-LABEL: @fault_sites_follow_their_operations
// CHECK-NEXT:    faultSites = ["rem", "div"]
func.func @fault_sites_follow_their_operations(%x: !ids) -> !ids {
  %0 = plan.launch @checks(%x, %x) {faultSites = ["div", "rem"]} : (!ids, !ids) -> !ids
  return %0 : !ids
}
