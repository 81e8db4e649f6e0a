// RUN: raddle-opt %s --raddle-plan-buffers --raddle-mark-in-place --split-input-file --verify-diagnostics | FileCheck %s
// RUN: raddle-opt %s --raddle-order-steps --split-input-file | FileCheck %s --check-prefix=ORDER

!t = !graph.tensor<[8], f32>

plan.variable gradient @a : !t
plan.variable gradient @b : !t
// CHECK: plan.kernel @add attributes {inPlace}
plan.kernel @add {
^bb0(%x: !t, %y: !t):
  %sum = graph.binary add %x, %y : (!t, !t) -> !t
  plan.yield %sum : !t
}

// CHECK-LABEL: @kept_and_in_place
// CHECK:         %[[A:.+]] = plan.read @a
// CHECK-NEXT:    %[[KEPT:.+]] = plan.allocate {kept}
// CHECK-NEXT:    plan.fill %[[KEPT]] from 0
// CHECK-NEXT:    plan.pause()
// CHECK-NEXT:    plan.run @add(%[[A]], %[[KEPT]]) -> (%[[A]])
func.func @kept_and_in_place() {
  %x = plan.receive from 0 : !t
  %kept = plan.pause(%x) : (!t) -> !t
  %old = plan.read @a : !t
  %new = plan.launch @add(%old, %kept) : (!t, !t) -> !t
  plan.write @a, %new : !t
  return
}

// CHECK-LABEL: @neighbours_join
// CHECK:         plan.start all_reduce {{.*}} {joinsNext}
// CHECK-NEXT:    plan.start all_reduce {{.*}} over "dp" :
func.func @neighbours_join(%x: !t) {
  %0 = plan.collective all_reduce %x over "dp" : (!t) -> !t
  %1 = plan.collective all_reduce %x over "dp" : (!t) -> !t
  plan.write @a, %0 : !t
  plan.write @b, %1 : !t
  return
}

// CHECK-LABEL: @next_bucket_frees_the_inputs_of_the_last
// CHECK:         plan.start all_reduce %[[FIRST:[0-9]+]]
// CHECK-NEXT:    plan.run
// CHECK-NEXT:    plan.wait
// CHECK-NEXT:    plan.start
// CHECK-NEXT:    plan.run @add(%arg0, %arg0) -> (%[[FIRST]])
func.func @next_bucket_frees_the_inputs_of_the_last(%x: !t) -> !t {
  %0 = plan.launch @add(%x, %x) : (!t, !t) -> !t
  %1 = plan.collective all_reduce %0 over "dp" : (!t) -> !t
  %2 = plan.launch @add(%x, %x) : (!t, !t) -> !t
  %3 = plan.collective all_reduce %2 over "dp" : (!t) -> !t
  %4 = plan.launch @add(%x, %x) : (!t, !t) -> !t
  %5 = plan.launch @add(%4, %x) : (!t, !t) -> !t
  plan.write @a, %1 : !t
  plan.write @b, %3 : !t
  return %5 : !t
}

// ORDER-LABEL: @gradient_is_awaited_a_bucket_later
// ORDER:         %[[FIRST:.+]] = plan.collective
// ORDER-NEXT:    %[[NEXT:.+]] = plan.launch
// ORDER-NEXT:    plan.launch @add(%[[FIRST]]
// ORDER-NEXT:    plan.collective all_reduce %[[NEXT]]
func.func @gradient_is_awaited_a_bucket_later(%x: !t) {
  %0 = plan.launch @add(%x, %x) : (!t, !t) -> !t
  %1 = plan.collective all_reduce %0 over "dp" : (!t) -> !t
  %2 = plan.launch @add(%1, %1) : (!t, !t) -> !t
  plan.write @a, %2 : !t
  %3 = plan.launch @add(%0, %x) : (!t, !t) -> !t
  %4 = plan.collective all_reduce %3 over "dp" : (!t) -> !t
  plan.write @b, %4 : !t
  return
}

// ORDER-LABEL: @weights_are_gathered_a_bucket_early
// ORDER:         plan.collective
// ORDER-NEXT:    plan.collective
// ORDER-NEXT:    plan.launch
// ORDER-NEXT:    plan.collective
// ORDER-NEXT:    plan.launch
// ORDER-NEXT:    plan.launch
func.func @weights_are_gathered_a_bucket_early(%x: !t) -> !t {
  %a = plan.read @a : !t
  %w0 = plan.collective all_reduce %a over "dp" : (!t) -> !t
  %w1 = plan.collective all_reduce %a over "dp" : (!t) -> !t
  %w2 = plan.collective all_reduce %a over "dp" : (!t) -> !t
  %0 = plan.launch @add(%x, %w0) : (!t, !t) -> !t
  %1 = plan.launch @add(%0, %w1) : (!t, !t) -> !t
  %2 = plan.launch @add(%1, %w2) : (!t, !t) -> !t
  return %2 : !t
}

// -----

!t = !graph.tensor<[8], f32>

plan.variable gradient @a : !t
plan.kernel @negate {
^bb0(%x: !t):
  %y = graph.unary neg %x : (!t) -> !t
  plan.yield %y : !t
}

func.func @old_value_is_lost() {
  %old = plan.read @a : !t
  // expected-error @below {{overwrites "a", whose old value is read later}}
  %new = plan.launch @negate(%old) : (!t) -> !t
  plan.write @a, %new : !t
  plan.send %old to 1 : !t
  return
}
