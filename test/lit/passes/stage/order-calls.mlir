// RUN: raddle-opt %s --raddle-order-calls --raddle-place-hooks --split-input-file --verify-diagnostics | FileCheck %s

!scalar = !graph.tensor<[], f64>

// CHECK:      plan.stage {
// CHECK-NEXT:   plan.call @chunk_0 microbatch 0 frame 0
// CHECK-NEXT:   plan.call @chunk_0 microbatch 1 frame 1
// CHECK-NEXT:   plan.call @chunk_0 resumes microbatch 0 frame 0
// CHECK-NEXT:   plan.call @chunk_0 microbatch 2 frame 0
// CHECK-NEXT:   plan.call @chunk_0 resumes microbatch 1 frame 1
// CHECK-NEXT:   plan.call @chunk_0 resumes microbatch 2 frame 0
// CHECK-NEXT:   plan.call @collect_0
// CHECK-NEXT:   plan.commit
// CHECK-NEXT:   plan.call @update_0
// CHECK-NEXT:   plan.checkpoint
// CHECK-NEXT: } evaluation {
// CHECK-COUNT-3: plan.call @chunk_0 microbatch {{.}} frame 0
// CHECK:      plan.stage {
// CHECK-NEXT:   plan.call @chunk_1 microbatch 0 frame 0
// CHECK-NEXT:   plan.call @chunk_1 resumes microbatch 0 frame 0
// CHECK:        plan.call @collect_1
// CHECK-NEXT:   plan.commit
// CHECK-NEXT:   plan.checkpoint
module attributes {dist.mesh = #dist.mesh<mb = 3, pp = 2>, graph.state = []} {
  plan.variable tensor @w : !scalar
  func.func @chunk_0() { return }
  func.func @chunk_1() { return }
  func.func @collect_0(%x: !scalar) -> !scalar { return %x : !scalar }
  func.func @collect_1(%x: !scalar) -> !scalar { return %x : !scalar }
  func.func @update_0(%x: !scalar) {
    plan.write @w, %x : !scalar
    return
  }
}

// -----

!scalar = !graph.tensor<[], f64>

// expected-error @below {{writes state before the step commits}}
module attributes {graph.state = []} {
  plan.variable tensor @w : !scalar
  func.func @chunk_0(%x: !scalar) {
    plan.write @w, %x : !scalar
    return
  }
  func.func @collect_0(%x: !scalar) -> !scalar { return %x : !scalar }
}

// -----

// expected-error @below {{has no call that gives the step's outputs}}
module attributes {graph.state = []} {
  func.func @chunk_0() { return }
}
