// RUN: raddle-opt %s --raddle-simplify | FileCheck %s

!bshd = !graph.tensor<[b, s, 4, 8], f32>
!bhsd = !graph.tensor<[b, 4, s, 8], f32>
!bhds = !graph.tensor<[b, 4, 8, s], f32>
!nsd = !graph.tensor<[4*b, s, 8], f32>
!nds = !graph.tensor<[4*b, 8, s], f32>

// CHECK-LABEL: @chain_becomes_one_transpose
// CHECK-NEXT:    %[[T:.+]] = graph.transpose %arg0 [0, 2, 3, 1]
// CHECK-NEXT:    return %[[T]]
func.func @chain_becomes_one_transpose(%x: !bshd) -> !bhds {
  %0 = graph.transpose %x [0, 2, 1, 3] : (!bshd) -> !bhsd
  %1 = graph.reshape %0 : (!bhsd) -> !nsd
  %2 = graph.transpose %1 [0, 2, 1] : (!nsd) -> !nds
  %3 = graph.reshape %2 : (!nds) -> !bhds
  return %3 : !bhds
}

// CHECK-LABEL: @merging_transposed_dims_stays
// CHECK-NEXT:    graph.transpose
// CHECK-NEXT:    graph.reshape
// CHECK-NEXT:    return
func.func @merging_transposed_dims_stays(%x: !bshd) -> !nsd {
  %0 = graph.transpose %x [0, 2, 1, 3] : (!bshd) -> !bhsd
  %1 = graph.reshape %0 : (!bhsd) -> !nsd
  return %1 : !nsd
}

!row = !graph.tensor<[1, s], f32>
!column = !graph.tensor<[s, 1], f32>

// CHECK-LABEL: @moving_a_unit_dim_is_a_reshape
// CHECK-NEXT:    graph.reshape %arg0
// CHECK-NEXT:    return
func.func @moving_a_unit_dim_is_a_reshape(%x: !row) -> !column {
  %0 = graph.transpose %x [1, 0] : (!row) -> !column
  return %0 : !column
}

!n0 = !graph.tensor<[0], f32>
!n3 = !graph.tensor<[3], f32>
!n8 = !graph.tensor<[8], f32>
!n20 = !graph.tensor<[20], f32>
!s = !graph.tensor<[s], f32>
!joined = !graph.tensor<[s + 11], f32>

// CHECK-LABEL: @slices_compose
// CHECK-NEXT:    graph.slice %arg0 dim 0 from <15> step -4
// CHECK-NEXT:    return
func.func @slices_compose(%x: !n20) -> !n3 {
  %0 = graph.slice %x dim 0 from <1> step 2 : (!n20) -> !n8
  %1 = graph.slice %0 dim 0 from <7> step -2 : (!n8) -> !n3
  return %1 : !n3
}

// CHECK-LABEL: @slice_finds_its_piece
// CHECK-NEXT:    %[[PART:.+]] = graph.slice %arg2 dim 0 from <1> step 1
// CHECK-NEXT:    return %arg1, %[[PART]]
func.func @slice_finds_its_piece(%a: !n3, %b: !s, %c: !n8) -> (!s, !n3) {
  %all = graph.concat %a, %b, %c dim 0 : (!n3, !s, !n8) -> !joined
  %middle = graph.slice %all dim 0 from <3> step 1 : (!joined) -> !s
  %part = graph.slice %all dim 0 from <s + 4> step 1 : (!joined) -> !n3
  return %middle, %part : !s, !n3
}

// CHECK-LABEL: @slice_across_pieces_stays
// CHECK-NEXT:    %[[ALL:.+]] = graph.concat %arg0, %arg1, %arg2
// CHECK-NEXT:    graph.slice %[[ALL]] dim 0 from <2>
func.func @slice_across_pieces_stays(%a: !n3, %b: !s, %c: !n8) -> !n3 {
  %all = graph.concat %a, %b, %c dim 0 : (!n3, !s, !n8) -> !joined
  %part = graph.slice %all dim 0 from <2> step 1 : (!joined) -> !n3
  return %part : !n3
}

// CHECK-LABEL: @empty_pieces_go
// CHECK-NEXT:    return %arg1
func.func @empty_pieces_go(%empty: !n0, %x: !s) -> !s {
  %0 = graph.concat %empty, %x dim 0 : (!n0, !s) -> !s
  return %0 : !s
}

!tiles = !graph.tensor<[5, 4], f32>
!overlaps = !graph.tensor<[9, 4], f32>

// CHECK-LABEL: @only_overlapping_windows_stay
// CHECK-NEXT:    graph.reshape %arg0
// CHECK-NEXT:    graph.windows %arg0 dim 0 stride 2
func.func @only_overlapping_windows_stay(%x: !n20) -> (!tiles, !overlaps) {
  %0 = graph.windows %x dim 0 stride 4 dilation 1 : (!n20) -> !tiles
  %1 = graph.windows %x dim 0 stride 2 dilation 1 : (!n20) -> !overlaps
  return %0, %1 : !tiles, !overlaps
}
