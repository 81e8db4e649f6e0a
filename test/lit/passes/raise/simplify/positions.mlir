// RUN: raddle-opt %s --raddle-simplify | FileCheck %s

!scalar = !graph.tensor<[], i64>
!one = !graph.tensor<[1], i64>
!s = !graph.tensor<[s], i64>
!longer = !graph.tensor<[s + 1], i64>
!truth = !graph.tensor<[s], i1>

// CHECK-LABEL: @sizes_fold
// CHECK-NEXT:    graph.size <2*s>
// CHECK-NEXT:    return
func.func @sizes_fold(%x: !s) -> !scalar {
  %s = graph.size <s> : !scalar
  %0 = graph.binary add %s, %s : (!scalar, !scalar) -> !scalar
  return %0 : !scalar
}

// CHECK-LABEL: @ranges_decide_comparisons
// CHECK-DAG:     %[[ALWAYS:.+]] = graph.splat(true)
// CHECK-DAG:     %[[NEVER:.+]] = graph.splat(false)
// CHECK-DAG:     %[[SOMETIMES:.+]] = graph.compare gt
// CHECK:         return %[[ALWAYS]], %[[NEVER]], %[[SOMETIMES]]
func.func @ranges_decide_comparisons(%x: !s) -> (!truth, !truth, !truth) {
  %i = graph.iota : !s
  %zero = graph.splat(0 : i64) : !s
  %size = graph.size <s> : !scalar
  %unit = graph.reshape %size : (!scalar) -> !one
  %end = graph.broadcast %unit : (!one) -> !s
  %always = graph.compare ge %i, %zero : (!s, !s) -> !truth
  %never = graph.compare eq %i, %end : (!s, !s) -> !truth
  %sometimes = graph.compare gt %i, %zero : (!s, !s) -> !truth
  return %always, %never, %sometimes : !truth, !truth, !truth
}

// CHECK-LABEL: @positions_are_one_packed_sequence
// CHECK-NEXT:    graph.splat(0 : i64)
// CHECK-NEXT:    return
func.func @positions_are_one_packed_sequence(%x: !s) -> !s {
  %i = graph.iota : !s
  %before = graph.splat(-1 : i64) : !one
  %all = graph.concat %before, %i dim 0 : (!one, !s) -> !longer
  %next = graph.slice %all dim 0 from <1> step 1 : (!longer) -> !s
  %previous = graph.slice %all dim 0 from <0> step 1 : (!longer) -> !s
  %step = graph.binary sub %next, %previous : (!s, !s) -> !s
  %ones = graph.splat(1 : i64) : !s
  %jumps = graph.compare ne %step, %ones : (!s, !s) -> !truth
  %counts = graph.cast %jumps : (!truth) -> !s
  %segment = graph.cumsum %counts : (!s) -> !s
  return %segment : !s
}

// CHECK-LABEL: @running_sum_of_ones_counts
// CHECK-DAG:     %[[I:.+]] = graph.iota
// CHECK-DAG:     %[[ONE:.+]] = graph.splat(1 : i64)
// CHECK:         %[[COUNT:.+]] = graph.binary add %[[I]], %[[ONE]]
// CHECK-NEXT:    return %[[COUNT]]
func.func @running_sum_of_ones_counts(%x: !s) -> !s {
  %ones = graph.splat(1 : i64) : !s
  %0 = graph.cumsum %ones : (!s) -> !s
  return %0 : !s
}

!b = !graph.tensor<[b], i64>
!b1 = !graph.tensor<[1, b], i64>
!s1 = !graph.tensor<[s, 1], i64>
!sb = !graph.tensor<[s, b], i64>
!bs = !graph.tensor<[b, s], i64>
!flat = !graph.tensor<[b*s], i64>
!square = !graph.tensor<[s, s], i64>

// CHECK-LABEL: @gather_by_iotas_is_a_view
// CHECK-NEXT:    %[[VIEW:.+]] = graph.transpose %arg0 [1, 0]
// CHECK-NEXT:    return %[[VIEW]]
func.func @gather_by_iotas_is_a_view(%mask: !bs) -> !sb {
  %b = graph.iota : !b
  %s = graph.iota : !s
  %b1 = graph.reshape %b : (!b) -> !b1
  %s1 = graph.reshape %s : (!s) -> !s1
  %rows = graph.broadcast %b1 : (!b1) -> !sb
  %columns = graph.broadcast %s1 : (!s1) -> !sb
  %0 = graph.gather %mask[%rows, %columns] dim 0 wraps : (!bs, !sb, !sb) -> !sb
  return %0 : !sb
}

// CHECK-LABEL: @flat_gather_is_a_view
// CHECK-NEXT:    %[[VIEW:.+]] = graph.reshape %arg0
// CHECK-NEXT:    return %[[VIEW]]
func.func @flat_gather_is_a_view(%mask: !flat) -> !bs {
  %i = graph.iota : !flat
  %indices = graph.reshape %i : (!flat) -> !bs
  %0 = graph.gather %mask[%indices] dim 0 : (!flat, !bs) -> !bs
  return %0 : !bs
}

// CHECK-LABEL: @diagonal_stays
// CHECK:         graph.gather
func.func @diagonal_stays(%x: !square) -> !s {
  %i = graph.iota : !s
  %0 = graph.gather %x[%i, %i] dim 0 : (!square, !s, !s) -> !s
  return %0 : !s
}

!table = !graph.tensor<[512], i64>

// CHECK-LABEL: @range_check_becomes_a_guard
// CHECK-NEXT:    graph.require <-s + 512> "an index is out of range{{.*}}: s must be at most 512"
// CHECK-NEXT:    graph.slice %arg0 dim 0 from <0> step 1
func.func @range_check_becomes_a_guard(%table: !table, %x: !s) -> !s {
  %i = graph.iota : !s
  %0 = graph.gather %table[%i] dim 0 : (!table, !s) -> !s
  return %0 : !s
}

// CHECK-LABEL: @indices_of_both_signs_stay
// CHECK-NOT:     graph.require
// CHECK:         graph.gather
func.func @indices_of_both_signs_stay(%table: !table, %x: !s) -> !s {
  %i = graph.iota : !s
  %back = graph.unary neg %i : (!s) -> !s
  %0 = graph.gather %table[%back] dim 0 wraps : (!table, !s) -> !s
  return %0 : !s
}

// CHECK-LABEL: @index_from_the_end_is_a_slice
// CHECK-NEXT:    graph.slice %arg0 dim 0 from <510>
// CHECK-NEXT:    return
func.func @index_from_the_end_is_a_slice(%table: !table) -> !one {
  %i = graph.splat(-2 : i64) : !one
  %0 = graph.gather %table[%i] dim 0 wraps : (!table, !one) -> !one
  return %0 : !one
}
