// RUN: raddle-opt %s --raddle-simplify | FileCheck %s
// RUN: raddle-opt %s --raddle-simplify=keep-layouts | FileCheck %s --check-prefix=KEPT

!last = !graph.tensor<[b, 6, 8], f32>
!first = !graph.tensor<[b, 8, 6], f32>
!w = !graph.tensor<[8, 8], f32>
!bias = !graph.tensor<[1, 8, 1], f32>
!edge = !graph.tensor<[b, 8, 1], f32>
!padded = !graph.tensor<[b, 8, 7], f32>
!windows = !graph.tensor<[b, 8, 6, 2], f32>
!pooled = !graph.tensor<[b, 8, 6, 1], f32>

// CHECK-LABEL: @channels_stay_last_through_pooling
// CHECK-NOT:     graph.transpose
// CHECK:         graph.concat {{.+}} dim 1
// CHECK-NEXT:    graph.windows {{.+}} dim 1
// CHECK-NEXT:    graph.reduce max {{.+}} [2]
// CHECK-NEXT:    graph.reshape
// CHECK-NEXT:    return
// KEPT-LABEL:  @channels_stay_last_through_pooling
// KEPT-NEXT:     graph.matmul
// KEPT-NEXT:     graph.transpose
func.func @channels_stay_last_through_pooling(%x: !last, %w: !w, %bias: !bias) -> !last {
  %product = graph.matmul %x, %w : (!last, !w) -> !last
  %0 = graph.transpose %product [0, 2, 1] : (!last) -> !first
  %spread = graph.broadcast %bias : (!bias) -> !first
  %1 = graph.binary add %0, %spread : (!first, !first) -> !first
  %edge = graph.splat(0.0 : f32) : !edge
  %2 = graph.concat %edge, %1 dim 2 : (!edge, !first) -> !padded
  %3 = graph.windows %2 dim 2 stride 1 dilation 1 : (!padded) -> !windows
  %4 = graph.reduce max %3 [3] : (!windows) -> !pooled
  %5 = graph.reshape %4 : (!pooled) -> !first
  %6 = graph.transpose %5 [0, 2, 1] : (!first) -> !last
  return %6 : !last
}

// CHECK-LABEL: @residual_joins_the_epilogue
// CHECK-NEXT:    %[[PRODUCT:.+]] = graph.matmul
// CHECK-NEXT:    %[[RESIDUAL:.+]] = graph.transpose %arg2
// CHECK-NEXT:    %[[SUM:.+]] = graph.binary add %[[PRODUCT]], %[[RESIDUAL]]
// CHECK-NEXT:    graph.transpose %[[SUM]]
func.func @residual_joins_the_epilogue(%x: !last, %w: !w, %residual: !first) -> !first {
  %product = graph.matmul %x, %w : (!last, !w) -> !last
  %0 = graph.transpose %product [0, 2, 1] : (!last) -> !first
  %1 = graph.binary add %0, %residual : (!first, !first) -> !first
  return %1 : !first
}

// CHECK-LABEL: @an_epilogue_keeps_its_layout
// CHECK-NEXT:    %[[PRODUCT:.+]] = graph.matmul
// CHECK-NEXT:    %[[FLIPPED:.+]] = graph.transpose %[[PRODUCT]]
// CHECK-NEXT:    %[[SUM:.+]] = graph.binary add %[[FLIPPED]], %[[PRODUCT]]
// CHECK-NEXT:    return %[[SUM]]
func.func @an_epilogue_keeps_its_layout(%w: !w) -> !w {
  %product = graph.matmul %w, %w : (!w, !w) -> !w
  %0 = graph.transpose %product [1, 0] : (!w) -> !w
  %1 = graph.binary add %0, %product : (!w, !w) -> !w
  return %1 : !w
}

// CHECK-LABEL: @tables_keep_their_layout
// CHECK-NEXT:    graph.transpose
// CHECK-NEXT:    graph.unary cos
func.func @tables_keep_their_layout(%x: !last) -> !first {
  %0 = graph.transpose %x [0, 2, 1] : (!last) -> !first
  %1 = graph.unary cos %0 : (!first) -> !first
  return %1 : !first
}

!swapped = !graph.tensor<[6, b, 8], f32>

// CHECK-LABEL: @a_norm_keeps_its_rows
// CHECK-NEXT:    %[[PRODUCT:.+]] = graph.matmul
// CHECK-NEXT:    graph.norm %[[PRODUCT]]
// CHECK:         %[[COLUMNS:.+]] = graph.transpose %[[PRODUCT]] [0, 2, 1]
// CHECK-NEXT:    graph.norm %[[COLUMNS]]
func.func @a_norm_keeps_its_rows(%x: !last, %w: !w) -> (!swapped, !first) {
  %product = graph.matmul %x, %w : (!last, !w) -> !last
  %rows = graph.transpose %product [1, 0, 2] : (!last) -> !swapped
  %0 = graph.norm %rows epsilon 1.0e-5 : (!swapped) -> !swapped
  %columns = graph.transpose %product [0, 2, 1] : (!last) -> !first
  %1 = graph.norm %columns epsilon 1.0e-5 : (!first) -> !first
  return %0, %1 : !swapped, !first
}

!heads = !graph.tensor<[b, 6, 2, 4], f32>
!table = !graph.tensor<[1, 6, 1, 4], f32>

// CHECK-LABEL: @reshape_stops_at_a_table_per_head
// CHECK-NEXT:    %[[PRODUCT:.+]] = graph.matmul
// CHECK-NEXT:    %[[TANH:.+]] = graph.unary tanh %[[PRODUCT]]
// CHECK-NEXT:    %[[HEADS:.+]] = graph.reshape %[[TANH]]
// CHECK:         graph.binary mul %[[HEADS]]
func.func @reshape_stops_at_a_table_per_head(%x: !last, %w: !w, %table: !table) -> !heads {
  %product = graph.matmul %x, %w : (!last, !w) -> !last
  %0 = graph.reshape %product : (!last) -> !heads
  %1 = graph.unary tanh %0 : (!heads) -> !heads
  %spread = graph.broadcast %table : (!table) -> !heads
  %2 = graph.binary mul %1, %spread : (!heads, !heads) -> !heads
  return %2 : !heads
}

!parts = !graph.tensor<[2, b, 6, 4], f32>
!part = !graph.tensor<[1, b, 6, 4], f32>
!half = !graph.tensor<[b, 6, 4], f32>

// CHECK-LABEL: @unbinding_is_a_slice
// CHECK-NEXT:    %[[HALF:.+]] = graph.slice %arg0 dim 2 from <4> step 1
// CHECK-NEXT:    return %[[HALF]]
func.func @unbinding_is_a_slice(%x: !last) -> !half {
  %0 = graph.reshape %x : (!last) -> !heads
  %1 = graph.transpose %0 [2, 0, 1, 3] : (!heads) -> !parts
  %2 = graph.slice %1 dim 0 from <1> step 1 : (!parts) -> !part
  %3 = graph.reshape %2 : (!part) -> !half
  return %3 : !half
}

!sums = !graph.tensor<[b, 6, 2, 1], f32>

// CHECK-LABEL: @reshape_stops_at_a_reduction
// CHECK:         %[[HEADS:.+]] = graph.reshape
// CHECK-NEXT:    graph.binary mul %[[HEADS]], %[[HEADS]]
// CHECK:         graph.unary tanh %[[HEADS]]
func.func @reshape_stops_at_a_reduction(%x: !last, %w: !w) -> (!sums, !heads) {
  %product = graph.matmul %x, %w : (!last, !w) -> !last
  %0 = graph.reshape %product : (!last) -> !heads
  %1 = graph.binary mul %0, %0 : (!heads, !heads) -> !heads
  %2 = graph.reduce sum %1 [3] : (!heads) -> !sums
  %3 = graph.unary tanh %0 : (!heads) -> !heads
  return %2, %3 : !sums, !heads
}
