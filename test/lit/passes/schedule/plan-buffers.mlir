// RUN: raddle-opt %s --raddle-plan-buffers --split-input-file --verify-diagnostics | FileCheck %s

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

// CHECK-LABEL: @chain_alternates_between_two_buffers
// CHECK-NEXT:    %[[OUT:.+]] = plan.output
// CHECK-NEXT:    %[[A:.+]] = plan.allocate :
// CHECK-NEXT:    %[[B:.+]] = plan.allocate on %[[A]] :
// CHECK-NEXT:    plan.run @add(%arg0, %arg0) -> (%[[A]])
// CHECK-NEXT:    plan.run @add(%[[A]], %arg0) -> (%[[B]]) {faultSites = ["here"]}
// CHECK-NEXT:    plan.run @add(%[[B]], %arg0) -> (%[[A]])
// CHECK-NEXT:    plan.run @add(%[[A]], %arg0) -> (%[[OUT]])
// CHECK-NEXT:    return %[[OUT]]
func.func @chain_alternates_between_two_buffers(%x: !large) -> !large {
  %0 = plan.launch @add(%x, %x) : (!large, !large) -> !large
  %1 = plan.launch @add(%0, %x) {faultSites = ["here"]} : (!large, !large) -> !large
  %2 = plan.launch @add(%1, %x) : (!large, !large) -> !large
  %3 = plan.launch @add(%2, %x) : (!large, !large) -> !large
  return %3 : !large
}

// CHECK-LABEL: @output_is_read_in_place
// CHECK-NEXT:    %[[FIRST:.+]] = plan.output
// CHECK-NEXT:    %[[SECOND:.+]] = plan.output
// CHECK-NEXT:    plan.run @grow(%arg0) -> (%[[SECOND]])
// CHECK-NEXT:    plan.run @shrink(%[[SECOND]]) -> (%[[FIRST]])
func.func @output_is_read_in_place(%x: !small) -> (!small, !large) {
  %0 = plan.launch @grow(%x) : (!small) -> !large
  %1 = plan.launch @shrink(%0) : (!large) -> !small
  return %1, %0 : !small, !large
}

// The collective's input has no later reader, yet nothing may reuse it.
// CHECK-LABEL: @collective_holds_its_buffers_until_the_wait
// CHECK-NEXT:    %[[OUT:.+]] = plan.output
// CHECK-NEXT:    %[[PART:.+]] = plan.allocate :
// CHECK-NEXT:    %[[SUM:.+]] = plan.allocate on %[[PART]] :
// CHECK-NEXT:    %[[OTHER:.+]] = plan.allocate on %[[SUM]] :
// CHECK-NEXT:    plan.run @grow(%arg0) -> (%[[PART]])
// CHECK-NEXT:    plan.start all_reduce max %[[PART]] -> %[[SUM]] over "tp"
// CHECK-NEXT:    plan.run @grow(%arg0) -> (%[[OTHER]])
// CHECK-NEXT:    plan.wait
// CHECK-NEXT:    plan.run @add(%[[SUM]], %[[OTHER]]) -> (%[[OUT]])
func.func @collective_holds_its_buffers_until_the_wait(%x: !small) -> !large {
  %part = plan.launch @grow(%x) : (!small) -> !large
  %sum = plan.collective all_reduce max %part over "tp" : (!large) -> !large
  %other = plan.launch @grow(%x) : (!small) -> !large
  %0 = plan.launch @add(%sum, %other) : (!large, !large) -> !large
  return %0 : !large
}

// CHECK-LABEL: @waits_are_in_order_and_none_is_left
// CHECK-COUNT-3: plan.start
// CHECK-NEXT:    plan.wait
// CHECK-NEXT:    plan.wait
// CHECK-NEXT:    plan.run @grow
// CHECK-NEXT:    plan.wait
// CHECK-NEXT:    return
func.func @waits_are_in_order_and_none_is_left(%x: !small) -> (!small, !large, !large) {
  %0 = plan.collective all_reduce %x over "tp" : (!small) -> !small
  %1 = plan.collective all_reduce %x over "tp" : (!small) -> !small
  %2 = plan.collective all_gather %x over "tp" dim 1 part <1> : (!small) -> !large
  %3 = plan.launch @grow(%1) : (!small) -> !large
  return %0, %2, %3 : !small, !large, !large
}

// A long-lived buffer lies above whatever else is in use during its life.
// CHECK-LABEL: @rests_on_every_neighbour
// CHECK:         %[[A:.+]] = plan.allocate : () -> !graph.tensor<[s, 8]
// CHECK-NEXT:    %[[B:.+]] = plan.allocate on %[[A]] : {{.*}} -> !graph.tensor<[s, 8]
// CHECK-NEXT:    %[[KEPT:.+]] = plan.allocate on %[[A]], %[[B]] : {{.*}} -> !graph.tensor<[s, 1]
func.func @rests_on_every_neighbour(%x: !large) -> (!small, !large) {
  %0 = plan.launch @add(%x, %x) : (!large, !large) -> !large
  %kept = plan.launch @shrink(%0) : (!large) -> !small
  %1 = plan.launch @add(%0, %x) : (!large, !large) -> !large
  %2 = plan.launch @shrink(%1) : (!large) -> !small
  %3 = plan.launch @grow(%kept) : (!small) -> !large
  return %2, %3 : !small, !large
}

// -----

!rows = !graph.tensor<[s], f32>
func.func @unfused(%x: !rows) -> !rows {
  // expected-error @+1 {{must be in a kernel}}
  %0 = graph.unary exp %x : (!rows) -> !rows
  return %0 : !rows
}

// -----

!rows = !graph.tensor<[s], f32>
func.func @returns_its_input(%x: !rows) -> !rows {
  // expected-error @+1 {{must take distinct results of launches and collectives}}
  return %x : !rows
}
