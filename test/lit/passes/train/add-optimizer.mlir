// RUN: raddle-opt %s --raddle-add-optimizer=optimizer=sgd --split-input-file --verify-diagnostics | FileCheck %s

!vector = !graph.tensor<[8], f32>
!scalar = !graph.tensor<[], f64>

// Both stages hold @tied. Each sums its own terms, over microbatches and then
// replicas, and both add the two sums in the same order.
// CHECK:       plan.variable gradient @tied.gradient
// CHECK-NEXT:  plan.variable first_moment @tied.first_moment
// CHECK-LABEL: @chunk_0
// CHECK:         %[[OLD:.+]] = plan.read @tied.gradient
// CHECK:         %[[KEPT:.+]] = graph.select %{{.+}}, %[[OLD]]
// CHECK-NEXT:    %[[SUM:.+]] = graph.binary add %[[KEPT]]
// CHECK-NEXT:    plan.write @tied.gradient, %[[SUM]]
// CHECK-NEXT:    %[[ALL:.+]] = plan.collective all_reduce %[[SUM]] over "dp" {lastOnly}
// CHECK-NEXT:    plan.write @tied.gradient, %[[ALL]]
// CHECK-LABEL: @collect_0
// CHECK:         %[[OWN:.+]] = plan.read @tied.gradient
// CHECK:         plan.send %[[OWN]] to 1
// CHECK-NEXT:    %[[OTHER:.+]] = plan.receive from 1
// CHECK-NEXT:    graph.binary add %[[OWN]], %[[OTHER]]
// CHECK:         graph.reduce sum
// CHECK:         all_reduce {{.*}} over "dp"
// CHECK-NEXT:    all_reduce {{.*}} over "pp"
// CHECK-LABEL: @update_0
// CHECK:         plan.write @tied,
// CHECK-NEXT:    plan.write @tied.first_moment,
// CHECK-LABEL: @collect_1
// CHECK:         %[[OWN:.+]] = plan.read @tied.gradient
// CHECK:         %[[OTHER:.+]] = plan.receive from 0
// CHECK-NEXT:    graph.binary add %[[OTHER]], %[[OWN]]
// CHECK-NOT:     graph.reduce
// CHECK-LABEL: @update_1
module attributes {dist.mesh = #dist.mesh<mb = 2, pp = 2, dp = 2>, graph.state = []} {
  plan.variable tensor @tied {replicaAxes = ["dp"], start = [#graph.size<0>], tensor = 0, trains} : !vector
  plan.variable temporary @loss_weight : !scalar
  func.func private @main()
  func.func @chunk_0() {
    %w = plan.read @tied : !vector
    plan.gradient @tied, %w : !vector
    return
  }
  func.func @chunk_1() {
    %w = plan.read @tied : !vector
    plan.gradient @tied, %w : !vector
    return
  }
}

// -----

// expected-error @below {{the loss depends on no tensor that trains}}
module attributes {graph.state = []} {
  func.func private @main()
  func.func @chunk_0() { return }
}
