// RUN: raddle-opt %s --raddle-simplify | FileCheck %s

!x = !graph.tensor<[s, 8], f32>
!fused = !graph.tensor<[s, 16], f32>
!w = !graph.tensor<[8, 16], f32>
!bias = !graph.tensor<[1, 16], f32>

// CHECK-LABEL: @fused_projection_splits
// CHECK-DAG:     %[[W:.+]] = graph.weight "w"
// CHECK-DAG:     %[[BIAS:.+]] = graph.weight "bias"
// CHECK-DAG:     %[[LOW:.+]] = graph.slice %[[W]] dim 1 from <0>
// CHECK-DAG:     %[[HIGH:.+]] = graph.slice %[[W]] dim 1 from <8>
// CHECK-DAG:     %[[GATE:.+]] = graph.matmul %arg0, %[[LOW]]
// CHECK-DAG:     %[[UP:.+]] = graph.matmul %arg0, %[[HIGH]]
// CHECK-DAG:     %[[PART:.+]] = graph.slice %[[BIAS]] dim 1 from <8>
// CHECK-DAG:     %[[SPREAD:.+]] = graph.broadcast %[[PART]]
// CHECK-DAG:     %[[FIRST:.+]] = graph.binary add %[[GATE]]
// CHECK-DAG:     %[[SECOND:.+]] = graph.binary add %[[UP]], %[[SPREAD]]
// CHECK:         return %[[FIRST]], %[[SECOND]]
func.func @fused_projection_splits(%x: !x) -> (!x, !x) {
  %w = graph.weight "w" in "model.bin" at 0 strides [16, 1] : !w
  %bias = graph.weight "bias" in "model.bin" at 512 strides [16, 1] : !bias
  %spread = graph.broadcast %bias : (!bias) -> !fused
  %product = graph.matmul %x, %w : (!x, !w) -> !fused
  %sum = graph.binary add %product, %spread : (!fused, !fused) -> !fused
  %gate = graph.slice %sum dim 1 from <0> step 1 : (!fused) -> !x
  %up = graph.slice %sum dim 1 from <8> step 1 : (!fused) -> !x
  return %gate, %up : !x, !x
}

// CHECK-LABEL: @overlapping_slices_stay
// CHECK:         %[[PRODUCT:.+]] = graph.matmul
// CHECK-COUNT-2: graph.slice %[[PRODUCT]]
func.func @overlapping_slices_stay(%x: !x) -> (!x, !x) {
  %w = graph.weight "w" in "model.bin" at 0 strides [16, 1] : !w
  %product = graph.matmul %x, %w : (!x, !w) -> !fused
  %0 = graph.slice %product dim 1 from <0> step 1 : (!fused) -> !x
  %1 = graph.slice %product dim 1 from <4> step 1 : (!fused) -> !x
  return %0, %1 : !x, !x
}

// CHECK-LABEL: @whole_is_needed_too
// CHECK:         %[[PRODUCT:.+]] = graph.matmul
// CHECK-NEXT:    graph.slice %[[PRODUCT]]
func.func @whole_is_needed_too(%x: !x) -> (!x, !fused) {
  %w = graph.weight "w" in "model.bin" at 0 strides [16, 1] : !w
  %product = graph.matmul %x, %w : (!x, !w) -> !fused
  %0 = graph.slice %product dim 1 from <0> step 1 : (!fused) -> !x
  return %0, %product : !x, !fused
}
