// RUN: raddle-opt %s --raddle-lower-to-rank --split-input-file --verify-diagnostics \
// RUN:   | raddle-opt --split-input-file | FileCheck %s

module attributes {dist.mesh = #dist.mesh<mb = 2, dp = 3>} {
  // CHECK-LABEL: @an_inner_axis_deals_out_what_the_outer_leaves
  // CHECK:         graph.iota : !graph.tensor<[2], i64>
  // CHECK:         graph.size <{{2\*index\(rank_dp, 3\) \+ 6\*index\(rank_mb, 2\)|6\*index\(rank_mb, 2\) \+ 2\*index\(rank_dp, 3\)}}>
  // CHECK:         plan.collective all_gather {{.+}} over "dp" dim 0 part <2> : {{.+}} -> !graph.tensor<[6], i64>
  func.func @an_inner_axis_deals_out_what_the_outer_leaves() {
    %0 = graph.iota : !graph.tensor<[12{mb, dp}], i64>
    %1 = dist.all_gather %0 over "dp" : !graph.tensor<[12{mb, dp}], i64> -> !graph.tensor<[12{mb}], i64>
    return
  }
}

// -----

module attributes {dist.mesh = #dist.mesh<mb = 2, dp = 3>} {
  func.func @the_inner_axis_is_gathered_first(%x: !graph.tensor<[12{mb, dp}], f32>) {
    // expected-error @below {{changes dimension 0, which the inner axis "dp" splits}}
    %0 = dist.all_gather %x over "mb" : !graph.tensor<[12{mb, dp}], f32> -> !graph.tensor<[12{dp}], f32>
    return
  }
}

// -----

// CHECK: #dist.mesh<dp = 2 (1 of 5, 1 of 2)>
module attributes {dist.mesh = #dist.mesh<dp = 2 (1 of 5, 1 of 2)>} {
  // CHECK-LABEL: @unequal_shares_are_gathered_by_a_sum
  // CHECK:         %[[SHARD:.+]] = graph.slice
  // CHECK:         %[[PADDED:.+]] = graph.concat %{{.+}}, %[[SHARD]], %{{.+}} dim 0
  // CHECK-NEXT:    plan.collective all_reduce %[[PADDED]] over "dp" : {{.+}} -> !graph.tensor<[b], f32>
  func.func @unequal_shares_are_gathered_by_a_sum(%x: !graph.tensor<[b], f32>) {
    %0 = dist.keep_shard %x over "dp" : !graph.tensor<[b], f32> -> !graph.tensor<[b{dp}], f32>
    %1 = dist.all_gather %0 over "dp" : !graph.tensor<[b{dp}], f32> -> !graph.tensor<[b], f32>
    return
  }
}

// -----

// expected-error @below {{the shares must cover the ranks along dp}}
module attributes {dist.mesh = #dist.mesh<dp = 3 (1 of 5, 1 of 2)>} {
}
