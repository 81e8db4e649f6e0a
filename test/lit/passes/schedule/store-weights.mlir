// RUN: raddle-opt %s --raddle-store-weights=target=x86-64-v3 --split-input-file | FileCheck %s

!in = !graph.tensor<[s, 8], f32>
!out = !graph.tensor<[s, 20], f32>
!file = !graph.tensor<[20, 8], f32>
!matrix = !graph.tensor<[8, 20], f32>

// CHECK-LABEL: @matmul_weight_is_padded_and_packed
// CHECK-NEXT:    %[[PANELS:.+]] = plan.weight : !graph.tensor<[2, 8, 16], f32> {
// CHECK-NEXT:      graph.weight "w"
// CHECK-NEXT:      %[[T:.+]] = graph.transpose
// CHECK-NEXT:      graph.slice %[[T]] dim 1 from <0>
// CHECK-NEXT:      graph.reshape
// CHECK-NEXT:      %[[FULL:.+]] = graph.transpose %{{.+}} [1, 0, 2]
// CHECK-NEXT:      graph.slice %[[T]] dim 1 from <16>
// CHECK-NEXT:      graph.splat(0.0{{.*}} : !graph.tensor<[8, 12], f32>
// CHECK-NEXT:      graph.concat
// CHECK-NEXT:      graph.reshape
// CHECK-NEXT:      %[[PADDED_PANEL:.+]] = graph.transpose %{{.+}} [1, 0, 2]
// CHECK-NEXT:      graph.concat %[[FULL]], %[[PADDED_PANEL]] dim 0
// CHECK-NEXT:      plan.yield
// CHECK-NEXT:    }
// CHECK-NEXT:    %[[ROWS:.+]] = graph.transpose %[[PANELS]] [1, 0, 2]
// CHECK-NEXT:    %[[PADDED:.+]] = graph.reshape %[[ROWS]]
// CHECK-NEXT:    %[[MATRIX:.+]] = graph.slice %[[PADDED]] dim 1
// CHECK-NEXT:    graph.matmul %arg0, %[[MATRIX]]
func.func @matmul_weight_is_padded_and_packed(%x: !in) -> !out {
  %w = graph.weight "w" in "file" at 0 strides [8, 1] : !file
  %t = graph.transpose %w [1, 0] : (!file) -> !matrix
  %y = graph.matmul %x, %t : (!in, !matrix) -> !out
  return %y : !out
}

// CHECK-LABEL: @tied_weight_is_stored_once
// CHECK-NEXT:    plan.weight : !graph.tensor<[2, 8, 16], f32>
// CHECK:         plan.yield
// CHECK-NOT:     plan.weight
// CHECK:         %[[MATRIX:.+]] = graph.slice
// CHECK-NEXT:    %[[TABLE:.+]] = graph.transpose %[[MATRIX]] [1, 0]
// CHECK-NEXT:    %[[X:.+]] = graph.gather %[[TABLE]]
// CHECK-NEXT:    graph.matmul %[[X]], %[[MATRIX]]
func.func @tied_weight_is_stored_once(%ids: !graph.tensor<[s], i64>) -> !out {
  %w = graph.weight "w" in "file" at 0 strides [8, 1] : !file
  %x = graph.gather %w[%ids] dim 0 : (!file, !graph.tensor<[s], i64>) -> !in
  %t = graph.transpose %w [1, 0] : (!file) -> !matrix
  %y = graph.matmul %x, %t : (!in, !matrix) -> !out
  return %y : !out
}

// CHECK-LABEL: @narrow_weight_stays_narrow
// CHECK-NEXT:    plan.weight : !graph.tensor<[2, 8, 16], bf16>
// CHECK:         plan.yield
// CHECK:         %[[WIDE:.+]] = graph.cast
// CHECK-NEXT:    graph.matmul %arg0, %[[WIDE]]
func.func @narrow_weight_stays_narrow(%x: !in) -> !out {
  %w = graph.weight "w" in "file" at 0 strides [8, 1] : !graph.tensor<[20, 8], bf16>
  %wide = graph.cast %w : (!graph.tensor<[20, 8], bf16>) -> !file
  %t = graph.transpose %wide [1, 0] : (!file) -> !matrix
  %y = graph.matmul %x, %t : (!in, !matrix) -> !out
  return %y : !out
}

// -----

!two = !graph.tensor<[2], f32>
!four = !graph.tensor<[4], f32>
!square = !graph.tensor<[2, 2], f32>

// CHECK-LABEL: @joins_and_narrowing_casts_fold
// CHECK-NEXT:    %[[STORED:.+]] = plan.weight : !graph.tensor<[4], f16>
// CHECK:         return %[[STORED]]
func.func @joins_and_narrowing_casts_fold() -> !graph.tensor<[4], f16> {
  %w = graph.weight "w" in "file" at 0 strides [1] : !two
  %c = graph.constant(dense<[1.0, 2.0]> : tensor<2xf32>) : !two
  %0 = graph.concat %w, %c dim 0 : (!two, !two) -> !four
  %1 = graph.cast %0 : (!four) -> !graph.tensor<[4], f16>
  return %1 : !graph.tensor<[4], f16>
}

// CHECK-LABEL: @pieces_are_stored_apart
// CHECK-COUNT-2: plan.weight : !graph.tensor<[2], f32>
func.func @pieces_are_stored_apart() -> (!two, !two) {
  %w = graph.weight "w" in "file" at 0 strides [1] : !four
  %0 = graph.slice %w dim 0 from <0> step 1 : (!four) -> !two
  %1 = graph.slice %w dim 0 from <2> step 1 : (!four) -> !two
  return %0, %1 : !two, !two
}

// CHECK-LABEL: @join_would_store_a_weight_twice
// CHECK-NEXT:    %[[A:.+]] = plan.weight : !graph.tensor<[2], f32>
// CHECK:         %[[B:.+]] = plan.weight : !graph.tensor<[2], f32>
// CHECK:         graph.concat %[[A]], %[[B]]
func.func @join_would_store_a_weight_twice() -> (!four, !two) {
  %a = graph.weight "a" in "file" at 0 strides [1] : !two
  %b = graph.weight "b" in "file" at 8 strides [1] : !two
  %0 = graph.concat %a, %b dim 0 : (!two, !two) -> !four
  return %0, %a : !four, !two
}

// CHECK-LABEL: @broadcast_stays_outside
// CHECK-NEXT:    %[[STORED:.+]] = plan.weight : !graph.tensor<[1, 2], f32>
// CHECK:         graph.broadcast %[[STORED]]
func.func @broadcast_stays_outside() -> !square {
  %w = graph.weight "w" in "file" at 0 strides [1] : !two
  %0 = graph.reshape %w : (!two) -> !graph.tensor<[1, 2], f32>
  %1 = graph.broadcast %0 : (!graph.tensor<[1, 2], f32>) -> !square
  return %1 : !square
}

// CHECK-LABEL: @slice_by_an_input_size_stays_outside
// CHECK-NEXT:    %[[STORED:.+]] = plan.weight : !graph.tensor<[4], f32>
// CHECK:         graph.slice %[[STORED]]
func.func @slice_by_an_input_size_stays_outside(%x: !graph.tensor<[s], f32>) -> !two {
  %w = graph.weight "w" in "file" at 0 strides [1] : !four
  %0 = graph.slice %w dim 0 from <s> step 1 : (!four) -> !two
  return %0 : !two
}

// -----

!in = !graph.tensor<[s, 8], f32>
!whole = !graph.tensor<[8, 33], f32>
!part = !graph.tensor<[8, 17 - index(rank_tp, 2)], f32>
!out = !graph.tensor<[s, 17 - index(rank_tp, 2)], f32>

module attributes {dist.mesh = #dist.mesh<tp = 2>} {
  // CHECK-LABEL: @each_rank_stores_its_slice
  // CHECK-NEXT:    plan.weight : !graph.tensor<[{{.*}}rank_tp{{.*}}, 8, 16], f32>
  // CHECK-NEXT:      graph.weight
  // CHECK-NEXT:      graph.slice
  func.func @each_rank_stores_its_slice(%x: !in) -> !out {
    %w = graph.weight "w" in "file" at 0 strides [33, 1] : !whole
    %0 = graph.slice %w dim 1 from <17*index(rank_tp, 2)> step 1 : (!whole) -> !part
    %y = graph.matmul %x, %0 : (!in, !part) -> !out
    return %y : !out
  }
}
