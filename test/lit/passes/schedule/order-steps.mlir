// RUN: raddle-opt %s --raddle-order-steps | FileCheck %s

!small = !graph.tensor<[s, 1], f32>
!large = !graph.tensor<[s, 8], f32>

plan.kernel @grow {
^bb0(%a: !small):
  %0 = graph.broadcast %a : (!small) -> !large
  plan.yield %0 : !large
}
plan.kernel @shrink {
^bb0(%a: !large):
  %0 = graph.reduce sum %a [1] : (!large) -> !small
  plan.yield %0 : !small
}
plan.kernel @add {
^bb0(%a: !large, %b: !large):
  %0 = graph.binary add %a, %b : (!large, !large) -> !large
  plan.yield %0 : !large
}

// CHECK-LABEL: @step_on_inputs_waits_until_needed
// CHECK-SAME:    (%[[X:.+]]: !graph{{.*}}, %[[Y:.+]]: !graph
// CHECK-NEXT:    plan.launch @grow(%[[X]])
// CHECK-NEXT:    plan.launch @add
// CHECK-NEXT:    plan.launch @grow(%[[Y]])
// CHECK-NEXT:    plan.launch @add
func.func @step_on_inputs_waits_until_needed(%x: !small, %y: !small) -> !large {
  %late = plan.launch @grow(%y) : (!small) -> !large
  %0 = plan.launch @grow(%x) : (!small) -> !large
  %1 = plan.launch @add(%0, %0) : (!large, !large) -> !large
  %2 = plan.launch @add(%1, %late) : (!large, !large) -> !large
  return %2 : !large
}

// CHECK-LABEL: @freeing_step_runs_early
// CHECK-NEXT:    %[[WIDE:.+]] = plan.launch @grow
// CHECK-NEXT:    %[[SUM:.+]] = plan.launch @add(%[[WIDE]], %[[WIDE]])
// CHECK-NEXT:    plan.launch @shrink(%[[WIDE]])
// CHECK-NEXT:    plan.launch @add(%[[SUM]], %[[SUM]])
// CHECK-NEXT:    plan.launch @add
// CHECK-NEXT:    plan.launch @grow
func.func @freeing_step_runs_early(%x: !small) -> !large {
  %wide = plan.launch @grow(%x) : (!small) -> !large
  %0 = plan.launch @add(%wide, %wide) : (!large, !large) -> !large
  %1 = plan.launch @add(%0, %0) : (!large, !large) -> !large
  %2 = plan.launch @add(%0, %1) : (!large, !large) -> !large
  %narrow = plan.launch @shrink(%wide) : (!large) -> !small
  %3 = plan.launch @grow(%narrow) : (!small) -> !large
  %4 = plan.launch @add(%2, %3) : (!large, !large) -> !large
  return %4 : !large
}

// CHECK-LABEL: @collective_starts_early_and_is_read_late
// CHECK-NEXT:    plan.launch @grow
// CHECK-NEXT:    %[[PART:.+]] = plan.launch @add
// CHECK-NEXT:    %[[SUM:.+]] = plan.collective all_reduce %[[PART]]
// CHECK-NEXT:    plan.launch @shrink
// CHECK-NEXT:    plan.launch @grow
// CHECK-NEXT:    plan.launch @add(%[[SUM]], %[[SUM]])
func.func @collective_starts_early_and_is_read_late(%x: !small) -> !large {
  %0 = plan.launch @grow(%x) : (!small) -> !large
  %part = plan.launch @add(%0, %0) : (!large, !large) -> !large
  %1 = plan.launch @shrink(%part) : (!large) -> !small
  %2 = plan.launch @grow(%1) : (!small) -> !large
  %sum = plan.collective all_reduce %part over "tp" : (!large) -> !large
  %3 = plan.launch @add(%sum, %sum) : (!large, !large) -> !large
  %4 = plan.launch @add(%2, %3) : (!large, !large) -> !large
  return %4 : !large
}
