// RUN: raddle-opt %s --raddle-form-variables --split-input-file --verify-diagnostics | FileCheck %s

!whole = !graph.tensor<[8, 6], f32>
!turned = !graph.tensor<[6, 8], f32>
!half = !graph.tensor<[6, 4], f32>
!rows = !graph.tensor<[3, 6], f32>
!scalar = !graph.tensor<[], f64>
#rank = #graph.size<4*index(rank_tp, 2)>

// A shard behind a transpose is a box. A slice that leaves something out is not.
// CHECK:      plan.variable tensor @split {replicaAxes = ["dp"], start = [#graph.size<4*index(rank_tp, 2)>, #graph.size<0>], tensor = 0 : i64, trains} : {{.*}}[4, 6]
// CHECK-NEXT: plan.variable tensor @cut {replicaAxes = ["dp", "tp"]{{.*}}[8, 6]
// CHECK-NEXT: plan.variable tensor @unused
// CHECK:      %[[BOX:.+]] = plan.read @split
// CHECK:      graph.transpose %[[BOX]]
// CHECK:      plan.loss %arg0
// CHECK-NEXT: plan.write @loss_weight
// CHECK-NEXT: return{{$}}
module attributes {dist.mesh = #dist.mesh<dp = 2, tp = 2>, graph.state = [
    {names = ["split"], type = !whole, file = "", offsetBytes = 0, strides = array<i64: 6, 1>, trains},
    {names = ["cut"], type = !whole, file = "", offsetBytes = 0, strides = array<i64: 6, 1>, trains},
    {names = ["unused"], type = !whole, file = "", offsetBytes = 0, strides = array<i64: 6, 1>}]} {
  func.func @main(%loss: !scalar) -> (!scalar, !scalar) {
    %split = graph.weight "split" in "" at 0 strides [6, 1] : !whole
    %turned = graph.transpose %split [1, 0] : (!whole) -> !turned
    %shard = graph.slice %turned dim 1 from #rank step 1 : (!turned) -> !half
    %cut = graph.weight "cut" in "" at 0 strides [6, 1] : !whole
    %rows = graph.slice %cut dim 0 from <0> step 1 : (!whole) -> !rows
    plan.send %shard to 1 : !half
    plan.send %rows to 1 : !rows
    return %loss, %loss : !scalar, !scalar
  }
}

// -----

!wide = !graph.tensor<[8, 6], f32>
!narrow = !graph.tensor<[8, 6], bf16>
!scalar = !graph.tensor<[], f64>

// CHECK:      plan.variable tensor @w {start = {{.*}}[4, 6], f32>
// CHECK-NEXT: plan.variable working_copy @w.copy {plan.master = @w, replicaAxes = ["dp"]{{.*}}[8, 6], bf16>
// CHECK:      %[[COPY:.+]] = plan.read @w.copy
// CHECK-NEXT: plan.send %[[COPY]]
module attributes {dist.mesh = #dist.mesh<dp = 2>, dist.parallel = {zero = 1}, graph.state = [
    {names = ["w"], type = !wide, file = "", offsetBytes = 0, strides = array<i64: 6, 1>, trains}]} {
  func.func @main(%loss: !scalar) -> (!scalar, !scalar) {
    %w = graph.weight "w" in "" at 0 strides [6, 1] : !wide
    %narrow = graph.cast %w : (!wide) -> !narrow
    plan.send %narrow to 1 : !narrow
    return %loss, %loss : !scalar, !scalar
  }
}

// -----

!wide = !graph.tensor<[8, 6], f32>
!narrow = !graph.tensor<[8, 6], bf16>
!scalar = !graph.tensor<[], f64>

// CHECK-NOT:  working_copy
// CHECK:      %[[SHARD:.+]] = plan.read @w
// CHECK-NEXT: %[[NARROW:.+]] = graph.cast %[[SHARD]]
// CHECK-NEXT: plan.collective all_gather %[[NARROW]] over "dp" dim 0
module attributes {dist.mesh = #dist.mesh<dp = 2>, dist.parallel = {zero = 3}, graph.state = [
    {names = ["w"], type = !wide, file = "", offsetBytes = 0, strides = array<i64: 6, 1>, trains}]} {
  func.func @main(%loss: !scalar) -> (!scalar, !scalar) {
    %w = graph.weight "w" in "" at 0 strides [6, 1] : !wide
    %narrow = graph.cast %w : (!wide) -> !narrow
    plan.send %narrow to 1 : !narrow
    return %loss, %loss : !scalar, !scalar
  }
}

// -----

// expected-error @below {{returns its loss and that loss's weight}}
module attributes {graph.state = []} {
  func.func @main() {
    return
  }
}
