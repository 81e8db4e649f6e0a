// RUN: raddle-opt %s --raddle-differentiate --split-input-file --verify-diagnostics | FileCheck %s

!t = !graph.tensor<[4], f32>
plan.variable tensor @w {trains} : !t
plan.variable tensor @frozen : !t
plan.variable tensor @unreached {trains} : !t

// CHECK-LABEL: @transfers_come_back_in_their_order
// CHECK:         plan.send {{.+}} to 2 {trains}
// CHECK:         plan.send {{.+}} to 3 {trains}
// CHECK:         plan.pause()
// CHECK-NEXT:    %[[A:.+]] = plan.receive from 2 :
// CHECK-NEXT:    %[[B:.+]] = plan.receive from 3 :
// CHECK-NEXT:    %[[SUM:.+]] = graph.binary add %[[B]], %[[A]]
// CHECK-NEXT:    plan.send %[[SUM]] to 0 :
// CHECK-NEXT:    %[[ZEROS:.+]] = graph.splat(0.0
// CHECK-NEXT:    plan.send %[[ZEROS]] to 0 :
// CHECK-NEXT:    return
func.func @transfers_come_back_in_their_order() {
  %x = plan.receive from 0 {trains} : !t
  %mask = plan.receive from 0 : !t
  %unused = plan.receive from 0 {trains} : !t
  plan.send %x to 2 {trains} : !t
  plan.send %mask to 2 : !t
  plan.send %x to 3 {trains} : !t
  return
}

// CHECK-LABEL: @a_variable_has_one_gradient_if_the_loss_reaches_it
// CHECK-NOT:     {{graph.detach|plan.layer}}
// CHECK:         plan.loss
// CHECK-NOT:     {{plan.layer|plan.gradient}}
// CHECK:         %[[SUM:.+]] = graph.binary add
// CHECK-NEXT:    plan.gradient @w, %[[SUM]]
// CHECK-NEXT:    return
func.func @a_variable_has_one_gradient_if_the_loss_reaches_it() {
  %w = plan.read @w : !t
  %again = plan.read @w : !t
  %frozen = plan.read @frozen : !t
  %unreached = plan.read @unreached : !t
  plan.layer
  %0 = graph.detach %unreached : (!t) -> !t
  %1 = graph.binary mul %w, %frozen : (!t, !t) -> !t
  %2 = graph.binary sub %1, %again : (!t, !t) -> !t
  %3 = graph.binary mul %2, %0 : (!t, !t) -> !t
  plan.loss %3 : !t
  return
}

// CHECK-LABEL: @chunk_that_is_frozen
// CHECK:         plan.pause()
// CHECK-NEXT:    return
func.func @chunk_that_is_frozen(%x: !t) {
  plan.send %x to 1 : !t
  return
}

// CHECK-LABEL: @other_functions_are_left
// CHECK-NEXT:    return
func.func @other_functions_are_left() {
  return
}

// -----

!table = !graph.tensor<[9, 4], f32>
!ids = !graph.tensor<[b, s], i64>
!rows = !graph.tensor<[b, s, 4], f32>
!logits = !graph.tensor<[b, s, 9], f32>
plan.variable tensor @table {trains} : !table

// CHECK-LABEL: @a_tied_table_gets_one_product_and_a_scatter_into_it
// CHECK:         plan.pause
// CHECK:         %[[HEAD:.+]] = graph.matmul {{.+}} : (!graph.tensor<[9, b*s], f32>, !graph.tensor<[b*s, 4], f32>)
// CHECK-NEXT:    %[[SUM:.+]] = graph.scatter %[[HEAD]], {{.+}} accumulates
// CHECK-NEXT:    plan.gradient @table, %[[SUM]]
func.func @a_tied_table_gets_one_product_and_a_scatter_into_it(%ids: !ids) {
  %table = plan.read @table : !table
  %x = graph.gather %table[%ids] dim 0 : (!table, !ids) -> !rows
  %head = graph.transpose %table [1, 0] : (!table) -> !graph.tensor<[4, 9], f32>
  %logits = graph.matmul %x, %head : (!rows, !graph.tensor<[4, 9], f32>) -> !logits
  plan.loss %logits : !logits
  return
}

// -----

!whole = !graph.tensor<[s, 8], f32>
!half = !graph.tensor<[s, 4], f32>

// CHECK-LABEL: @slices_that_tile_are_joined
// CHECK:         %[[HIGH:.+]] = plan.receive from 2
// CHECK-NEXT:    %[[LOW:.+]] = plan.receive from 2
// CHECK-NEXT:    %[[BOTH:.+]] = graph.concat %[[LOW]], %[[HIGH]] dim 1
// CHECK-NEXT:    plan.send %[[BOTH]] to 0
func.func @slices_that_tile_are_joined() {
  %x = plan.receive from 0 {trains} : !whole
  %high = graph.slice %x dim 1 from <4> step 1 : (!whole) -> !half
  %low = graph.slice %x dim 1 from <0> step 1 : (!whole) -> !half
  plan.send %high to 2 {trains} : !half
  plan.send %low to 2 {trains} : !half
  return
}

// -----

!half = !graph.tensor<[4], bf16>
!wide = !graph.tensor<[4], f32>
plan.variable tensor @w {trains} : !wide

// CHECK-LABEL: @half_precision_terms_are_summed_in_f32
// CHECK:         plan.pause
// CHECK:         %[[SUM:.+]] = graph.binary add {{.+}} -> !graph.tensor<[4], f32>
// CHECK-NEXT:    plan.gradient @w, %[[SUM]]
func.func @half_precision_terms_are_summed_in_f32() {
  %w = plan.read @w : !wide
  %0 = graph.cast %w : (!wide) -> !half
  plan.send %0 to 1 {trains} : !half
  plan.send %0 to 2 {trains} : !half
  return
}

// -----

!heads = !graph.tensor<[1, s, 2, 4], f32>
!scores = !graph.tensor<[1, 2, s, s], f32>

// CHECK-LABEL: @attention_has_one_operation_for_its_gradient
// CHECK-SAME:    (%[[MASK:.+]]: !graph.tensor
// CHECK:         %[[X:.+]] = plan.receive
// CHECK:         %[[Y:.+]] = graph.attention
// CHECK:         %[[KEPT:.+]]:3 = plan.pause(%[[MASK]], %[[X]], %[[Y]])
// CHECK-NEXT:    %[[G:.+]] = plan.receive
// CHECK-NEXT:    graph.attention_gradient %[[KEPT]]#1, %[[KEPT]]#1, %[[KEPT]]#1, %[[KEPT]]#2, %[[G]], %[[KEPT]]#0 scale 5.0
func.func @attention_has_one_operation_for_its_gradient(%mask: !scores) {
  %x = plan.receive from 0 {trains} : !heads
  %y = graph.attention %x, %x, %x, %mask scale 0.5 : (!heads, !heads, !heads, !scores) -> !heads
  plan.send %y to 2 {trains} : !heads
  return
}

// CHECK-LABEL: @a_learned_bias_has_the_scores_computed_again
// CHECK:         graph.attention
// CHECK-NOT:     graph.softmax
// CHECK:         plan.pause
// CHECK:         graph.softmax
// CHECK-NOT:     graph.attention_gradient
func.func @a_learned_bias_has_the_scores_computed_again(%x: !heads) {
  %bias = plan.receive from 0 {trains} : !scores
  %y = graph.attention %x, %x, %x, %bias scale 0.5 : (!heads, !heads, !heads, !scores) -> !heads
  plan.send %y to 2 {trains} : !heads
  return
}

// -----

!t = !graph.tensor<[4], f32>

func.func @an_operation_with_no_rule_is_refused() {
  %x = plan.receive from 0 {trains} : !t
  // expected-error @+1 {{cannot differentiate plan.barrier: it has no gradient rule}}
  %y = plan.barrier %x : !t
  plan.loss %y : !t
  return
}
