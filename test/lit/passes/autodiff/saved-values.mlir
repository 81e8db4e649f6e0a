// RUN: raddle-opt %s --raddle-differentiate | FileCheck %s --check-prefixes=CHECK,NONE,ROWS
// RUN: raddle-opt %s --raddle-differentiate=recompute=selective | FileCheck %s --check-prefixes=CHECK,SELECTIVE
// RUN: raddle-opt %s --raddle-differentiate=recompute=full | FileCheck %s --check-prefixes=CHECK,FULL,ROWS
// RUN: not raddle-opt %s --raddle-differentiate=recompute=some 2>&1 | FileCheck %s --check-prefix=BAD

// BAD: recompute must be none, selective or full, not 'some'

!t = !graph.tensor<[8, 8], f32>
!shard = !graph.tensor<[4, 8], f32>
!column = !graph.tensor<[8, 1], f32>
!numbers = !graph.tensor<[8, 8], i64>
!index = !graph.tensor<[8], i64>
!picked = !graph.tensor<[8], f32>
plan.variable tensor @w {trains} : !t
plan.variable tensor @shard {trains} : !shard
plan.variable temporary @state : !t

// CHECK-LABEL: @a_layer
// CHECK:         %[[X:.+]] = plan.receive
// CHECK:         %[[NORM:.+]] = graph.norm
// CHECK:         %[[UP:.+]] = graph.matmul
// CHECK:         %[[GELU:.+]] = graph.activation
// NONE:          plan.pause(%[[X]], %[[NORM]], %[[UP]], %[[GELU]])
// SELECTIVE:     plan.pause(%[[X]], %[[UP]])
// FULL:          plan.pause(%[[X]])
func.func @a_layer() {
  %x = plan.receive from 0 {trains} : !t
  %w = plan.read @w : !t
  plan.layer
  %0 = graph.norm %x epsilon 1.0e-5 : (!t) -> !t
  %1 = graph.matmul %0, %w : (!t, !t) -> !t
  %2 = graph.activation gelu %1 : (!t) -> !t
  %3 = graph.matmul %2, %w : (!t, !t) -> !t
  plan.layer
  plan.loss %3 : !t
  return
}

// CHECK-LABEL: @cross_entropy_keeps_the_logits_and_scatters_nothing
// CHECK:         %[[LOGITS:.+]] = graph.matmul
// CHECK:         %[[TOP:.+]] = graph.reduce max
// CHECK:         %[[SUM:.+]] = graph.reduce sum
// ROWS:          plan.pause(%arg0, %arg1, %[[LOGITS]], %[[TOP]], %[[SUM]])
// SELECTIVE:     plan.pause(%arg0, %arg1, %[[LOGITS]])
// CHECK-NOT:     graph.scatter
// CHECK:         plan.gradient @w
func.func @cross_entropy_keeps_the_logits_and_scatters_nothing(%x: !t, %labels: !index) {
  %w = plan.read @w : !t
  %logits = graph.matmul %x, %w : (!t, !t) -> !t
  %0 = graph.reduce max %logits [1] : (!t) -> !column
  %1 = graph.detach %0 : (!column) -> !column
  %2 = graph.broadcast %1 : (!column) -> !t
  %3 = graph.binary sub %logits, %2 : (!t, !t) -> !t
  %4 = graph.unary exp %3 : (!t) -> !t
  %5 = graph.reduce sum %4 [1] : (!t) -> !column
  %6 = graph.unary log %5 : (!column) -> !column
  %7 = graph.broadcast %6 : (!column) -> !t
  %8 = graph.binary sub %7, %3 : (!t, !t) -> !t
  %rows = graph.iota : !index
  %9 = graph.gather %8[%rows, %labels] dim 0 : (!t, !index, !index) -> !picked
  plan.loss %9 : !picked
  return
}

// CHECK-LABEL: @each_layer_gathers_its_weight_and_its_input_again
// CHECK:         %[[X:.+]] = plan.receive
// CHECK:         %[[Y:.+]] = plan.collective reduce_scatter
// CHECK:         %[[KEPT:.+]]:2 = plan.pause(%[[X]], %[[Y]])
// CHECK:         %[[SECOND:.+]] = plan.read @shard
// CHECK-NEXT:    all_gather %[[SECOND]] over "dp"
// CHECK:         all_gather %[[KEPT]]#1 over "tp"
// CHECK:         %[[FIRST:.+]] = plan.read @shard
// CHECK-NEXT:    all_gather %[[FIRST]] over "dp"
// CHECK:         all_gather %[[KEPT]]#0 over "tp"
// CHECK:         %[[TERM:.+]] = plan.collective reduce_scatter {{.+}} over "dp" dim 0 part <4>
// CHECK-NEXT:    plan.gradient @shard, %[[TERM]]
func.func @each_layer_gathers_its_weight_and_its_input_again() {
  %shard = plan.read @shard : !shard
  %w = plan.collective all_gather %shard over "dp" dim 0 part <4> : (!shard) -> !t
  %x = plan.receive from 0 {trains} : !shard
  plan.layer
  %0 = plan.collective all_gather %x over "tp" dim 0 part <4> : (!shard) -> !t
  %1 = graph.matmul %0, %w : (!t, !t) -> !t
  %y = plan.collective reduce_scatter %1 over "tp" dim 0 part <4> : (!t) -> !shard
  plan.layer
  %2 = plan.collective all_gather %y over "tp" dim 0 part <4> : (!shard) -> !t
  %3 = graph.matmul %2, %w : (!t, !t) -> !t
  plan.send %3 to 2 {trains} : !t
  return
}

// CHECK-LABEL: @dropout_is_drawn_again
// CHECK:         %[[KEPT:.+]]:2 = plan.pause(%arg0, %arg1)
// CHECK:         graph.random %[[KEPT]]#0, %[[KEPT]]#1
func.func @dropout_is_drawn_again(%key: !numbers, %counter: !numbers) {
  %x = plan.receive from 0 {trains} : !t
  %0 = graph.random %key, %counter : (!numbers, !numbers) -> !t
  %1 = graph.binary mul %x, %0 : (!t, !t) -> !t
  plan.send %1 to 2 {trains} : !t
  return
}

// CHECK-LABEL: @a_variable_that_is_written_is_not_read_again
// CHECK:         %[[OLD:.+]] = plan.read @state
// CHECK:         plan.pause(%[[OLD]])
// CHECK-NOT:     plan.read
func.func @a_variable_that_is_written_is_not_read_again() {
  %x = plan.receive from 0 {trains} : !t
  %old = plan.read @state : !t
  %0 = graph.binary mul %x, %old : (!t, !t) -> !t
  plan.write @state, %0 : !t
  plan.send %0 to 2 {trains} : !t
  return
}
