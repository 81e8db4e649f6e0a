// RUN: raddle-opt %s --raddle-simplify=keep-layouts --raddle-recognize | FileCheck %s

!head = !graph.tensor<[s, 12], f32>
!x = !graph.tensor<[s, 8], f32>
!half = !graph.tensor<[s, 4], f32>

// CHECK-LABEL: @part_of_a_head_rotates
// CHECK-NEXT:    %[[X:.+]] = graph.slice %arg0 dim 1 from <2>
// CHECK-NEXT:    %[[ROTATED:.+]] = graph.rotary %[[X]], %arg1, %arg2
// CHECK-NEXT:    return %[[ROTATED]]
func.func @part_of_a_head_rotates(%head: !head, %cos: !x, %sin: !x) -> !x {
  %x = graph.slice %head dim 1 from <2> step 1 : (!head) -> !x
  %low = graph.slice %x dim 1 from <0> step 1 : (!x) -> !half
  %high = graph.slice %x dim 1 from <4> step 1 : (!x) -> !half
  %0 = graph.unary neg %high : (!half) -> !half
  %1 = graph.concat %0, %low dim 1 : (!half, !half) -> !x
  %2 = graph.binary mul %sin, %1 : (!x, !x) -> !x
  %3 = graph.binary mul %x, %cos : (!x, !x) -> !x
  %4 = graph.binary add %2, %3 : (!x, !x) -> !x
  return %4 : !x
}

// CHECK-LABEL: @halves_in_place_do_not_rotate
// CHECK-NOT:     graph.rotary
func.func @halves_in_place_do_not_rotate(%x: !x, %cos: !x, %sin: !x) -> !x {
  %low = graph.slice %x dim 1 from <0> step 1 : (!x) -> !half
  %high = graph.slice %x dim 1 from <4> step 1 : (!x) -> !half
  %0 = graph.unary neg %low : (!half) -> !half
  %1 = graph.concat %0, %high dim 1 : (!half, !half) -> !x
  %2 = graph.binary mul %1, %sin : (!x, !x) -> !x
  %3 = graph.binary mul %x, %cos : (!x, !x) -> !x
  %4 = graph.binary add %3, %2 : (!x, !x) -> !x
  return %4 : !x
}
