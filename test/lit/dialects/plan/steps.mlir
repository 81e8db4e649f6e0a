// RUN: raddle-opt %s --split-input-file --verify-diagnostics | FileCheck %s

!t = !graph.tensor<[s], f32>

// CHECK-LABEL: @repeat_round_trips
// CHECK:         plan.repeat 2 (
// CHECK-NEXT:      %[[FROM:.+]] = [%arg0, %[[A:.+]]] : !graph.tensor<[s], f32>,
// CHECK-NEXT:      %[[TO:.+]] = [%[[A]], %{{.+}}] : !graph.tensor<[s], f32>) {
// CHECK-NEXT:      plan.start all_reduce %[[FROM]] -> %[[TO]] over "tp"
// CHECK-NEXT:      plan.wait
func.func @repeat_round_trips(%x: !t) -> !t {
  %out = plan.output : !t
  %a = plan.allocate : () -> !t
  plan.repeat 2 (%from = [%x, %a] : !t, %to = [%a, %out] : !t) {
    plan.start all_reduce %from -> %to over "tp" : !t -> !t
    plan.wait
  }
  return %out : !t
}

// -----

func.func @rests_on_an_input(%x: !graph.tensor<[s], f32>) {
  // expected-error @+1 {{may rest only on buffers in the arena}}
  %a = plan.allocate on %x : (!graph.tensor<[s], f32>) -> !graph.tensor<[s], f32>
  return
}

// -----

func.func @output_is_dropped() {
  // expected-error @+1 {{must be returned exactly once}}
  %out = plan.output : !graph.tensor<[4], f32>
  return
}

// -----

!t = !graph.tensor<[s], f32>
func.func @writes_an_input_in_one_iteration(%x: !t) {
  %a = plan.allocate : () -> !t
  plan.repeat 2 (%to = [%a, %x] : !t) {
    // expected-error @+1 {{may write only to the arena, outputs and variables}}
    plan.start all_reduce %x -> %to over "tp" : !t -> !t
    plan.wait
  }
  return
}

// -----

!t = !graph.tensor<[s], f32>
func.func @writes_what_it_reads() {
  %a = plan.allocate : () -> !t
  // expected-error @+1 {{writes a buffer that it uses twice}}
  plan.start all_reduce %a -> %a over "tp" : !t -> !t
  return
}

// -----

!t = !graph.tensor<[s], f32>
func.func @gather_without_parts(%x: !t) {
  %a = plan.allocate : () -> !t
  // expected-error @+1 {{needs dimension and part extent}}
  plan.start all_gather %x -> %a over "tp" : !t -> !t
  return
}

// -----

func.func @runs_no_kernel() {
  // expected-error @+1 {{names no kernel}}
  plan.run @missing() -> () : () -> ()
  return
}

// -----

func.func @too_few_buffers(%x: !graph.tensor<[s], f32>) {
  // expected-error @+1 {{needs a buffer for each argument and iteration}}
  plan.repeat 2 (%a = [%x] : !graph.tensor<[s], f32>) {}
  return
}

// -----

func.func @allocates_in_a_repeat() {
  // expected-error @+1 {{may hold only steps}}
  plan.repeat 2 () {
    %a = plan.allocate : () -> !graph.tensor<[4], f32>
  }
  return
}

// -----

func.func @waits_without_starting() {
  // expected-error @+1 {{must wait for as many collectives as it starts}}
  plan.repeat 2 () {
    plan.wait
  }
  return
}
