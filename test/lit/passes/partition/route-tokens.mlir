// RUN: raddle-opt %s --raddle-route-tokens --split-input-file | FileCheck %s

!ids = !graph.tensor<[n], i64>
!rows = !graph.tensor<[n, 8], f32>
!stack = !graph.tensor<[4, 8, 8], f32>

// CHECK-LABEL: @products_share_one_sort
// CHECK:         %[[ORDER:.+]] = graph.argsort
// CHECK:         %[[PLACES:.+]] = graph.scatter {{.+}} at[%[[ORDER]]]
// CHECK:         %[[SORTED:.+]] = graph.gather %arg0[%[[ORDER]]]
// CHECK-NEXT:    %[[UP:.+]] = graph.grouped_matmul %[[SORTED]], %arg1, %[[ENDS:[0-9]+]]
// CHECK-NEXT:    %[[HIDDEN:.+]] = graph.unary tanh %[[UP]]
// CHECK-NEXT:    %[[DOWN:.+]] = graph.grouped_matmul %[[HIDDEN]], %arg2, %[[ENDS]]
// CHECK-NEXT:    %[[RESULT:.+]] = graph.gather %[[DOWN]][%[[PLACES]]]
// CHECK-NEXT:    return %[[RESULT]]
func.func @products_share_one_sort(%x: !rows, %up: !stack, %down: !stack, %ids: !ids) -> !rows {
  %0 = graph.routed_matmul %x, %up, %ids : (!rows, !stack, !ids) -> !rows
  %1 = graph.unary tanh %0 : (!rows) -> !rows
  %2 = graph.routed_matmul %1, %down, %ids : (!rows, !stack, !ids) -> !rows
  return %2 : !rows
}

// -----

!ids = !graph.tensor<[3 - index(rank_ep, 2)], i64>
!rows = !graph.tensor<[3 - index(rank_ep, 2), 8], f32>
!stack = !graph.tensor<[4, 8, 8], f32>

module attributes {dist.mesh = #dist.mesh<ep = 2>} {
  // Each box has room for the three rows of the first rank.
  // CHECK-LABEL: @rows_travel_once_each_way
  // CHECK:         plan.collective all_to_all %{{[0-9]+}} over "ep" : (!graph.tensor<[2, 1, 2], i64>)
  // CHECK:         plan.collective all_to_all %{{.+}} counts %{{.+}} over "ep" : (!graph.tensor<[2, 3, 8], f32>
  // CHECK-NOT:     plan.collective
  // CHECK:         %[[OWN:.+]] = graph.slice %arg1 dim 0 from <2*index(rank_ep, 2)> {{.+}} -> !graph.tensor<[2, 8, 8], f32>
  // CHECK-NEXT:    graph.grouped_matmul %{{.+}}, %[[OWN]], {{.+}} -> !graph.tensor<[6, 8], f32>
  // CHECK-NOT:     plan.collective
  // CHECK:         graph.grouped_matmul
  // CHECK:         plan.collective all_to_all %{{.+}} counts
  // CHECK-NOT:     plan.collective
  func.func @rows_travel_once_each_way(%x: !rows, %up: !stack, %down: !stack, %ids: !ids) -> !rows {
    %0 = graph.routed_matmul %x, %up, %ids : (!rows, !stack, !ids) -> !rows
    %1 = graph.unary tanh %0 : (!rows) -> !rows
    %2 = graph.routed_matmul %1, %down, %ids : (!rows, !stack, !ids) -> !rows
    return %2 : !rows
  }
}
