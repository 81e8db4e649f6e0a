// RUN: raddle-opt %s --raddle-plan-buffers --raddle-roll-repeats | raddle-opt | FileCheck %s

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

// CHECK-LABEL: @layers_roll_with_their_own_buffers
// CHECK:         plan.repeat 3 (
// CHECK-NEXT:      %[[WEIGHT:.+]] = [%arg1, %arg2, %arg3] : !graph.tensor<[s, 8], f32>) {
// CHECK-NEXT:      plan.run @add(%{{.+}}, %[[WEIGHT]])
// CHECK-NEXT:      plan.run @shrink
// CHECK-NEXT:      plan.run @grow
// CHECK-NEXT:    }
// CHECK-NEXT:    plan.run @shrink
// CHECK-NEXT:    return
func.func @layers_roll_with_their_own_buffers(%x: !large, %w0: !large, %w1: !large, %w2: !large) -> !small {
  %in = plan.collective all_reduce %x over "tp" : (!large) -> !large
  %0 = plan.launch @add(%in, %w0) : (!large, !large) -> !large
  %1 = plan.launch @shrink(%0) : (!large) -> !small
  %2 = plan.launch @grow(%1) : (!small) -> !large
  %3 = plan.launch @add(%2, %w1) : (!large, !large) -> !large
  %4 = plan.launch @shrink(%3) : (!large) -> !small
  %5 = plan.launch @grow(%4) : (!small) -> !large
  %6 = plan.launch @add(%5, %w2) : (!large, !large) -> !large
  %7 = plan.launch @shrink(%6) : (!large) -> !small
  %8 = plan.launch @grow(%7) : (!small) -> !large
  %9 = plan.launch @shrink(%8) : (!large) -> !small
  return %9 : !small
}

// CHECK-LABEL: @collectives_roll_with_their_waits
// CHECK:         plan.repeat 2 (
// CHECK:           plan.run @add
// CHECK-NEXT:      plan.start
// CHECK-NEXT:      plan.wait
// CHECK-NEXT:    }
// CHECK-NEXT:    return
func.func @collectives_roll_with_their_waits(%x: !large) -> !large {
  %0 = plan.launch @add(%x, %x) : (!large, !large) -> !large
  %1 = plan.collective all_reduce %0 over "tp" : (!large) -> !large
  %2 = plan.launch @add(%1, %x) : (!large, !large) -> !large
  %3 = plan.collective all_reduce %2 over "tp" : (!large) -> !large
  return %3 : !large
}

// CHECK-LABEL: @one_repeat_follows_another
// CHECK:         plan.repeat 2
// CHECK:           plan.run @shrink
// CHECK-NEXT:      plan.run @grow
// CHECK-NEXT:    }
// CHECK-NEXT:    plan.repeat 3
// CHECK:           plan.run @add
// CHECK-NEXT:    }
// CHECK-NEXT:    return
func.func @one_repeat_follows_another(%x: !large) -> !large {
  %0 = plan.launch @shrink(%x) : (!large) -> !small
  %1 = plan.launch @grow(%0) : (!small) -> !large
  %2 = plan.launch @shrink(%1) : (!large) -> !small
  %3 = plan.launch @grow(%2) : (!small) -> !large
  %4 = plan.launch @add(%3, %x) : (!large, !large) -> !large
  %5 = plan.launch @add(%4, %x) : (!large, !large) -> !large
  %6 = plan.launch @add(%5, %x) : (!large, !large) -> !large
  return %6 : !large
}

// CHECK-LABEL: @starts_alone_do_not_roll
// CHECK-NOT:     plan.repeat
func.func @starts_alone_do_not_roll(%x: !large) -> (!large, !large, !large) {
  %0 = plan.collective all_reduce %x over "tp" : (!large) -> !large
  %1 = plan.collective all_reduce %x over "tp" : (!large) -> !large
  %2 = plan.collective all_reduce %x over "tp" : (!large) -> !large
  return %0, %1, %2 : !large, !large, !large
}

// CHECK-LABEL: @fault_sites_keep_steps_apart
// CHECK-NOT:     plan.repeat
func.func @fault_sites_keep_steps_apart(%x: !large) -> !large {
  %0 = plan.launch @add(%x, %x) {faultSites = ["a"]} : (!large, !large) -> !large
  %1 = plan.launch @add(%0, %x) {faultSites = ["b"]} : (!large, !large) -> !large
  %2 = plan.launch @add(%1, %x) {faultSites = ["c"]} : (!large, !large) -> !large
  return %2 : !large
}
