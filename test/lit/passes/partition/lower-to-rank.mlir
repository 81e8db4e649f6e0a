// RUN: raddle-opt %s --raddle-lower-to-rank --split-input-file --verify-diagnostics \
// RUN:   | raddle-opt --split-input-file | FileCheck %s

module attributes {dist.mesh = #dist.mesh<dp = 2, tp = 2>} {
  // CHECK-LABEL: @an_even_split_has_a_constant_extent
  // CHECK-NEXT:    %[[W:.+]] = graph.weight "w" {{.+}} : !graph.tensor<[8, 64], f32>
  // CHECK-NEXT:    %[[PART:.+]] = graph.slice %[[W]] dim 1 from <32*index(rank_tp, 2)> step 1 : {{.+}} -> !graph.tensor<[8, 32], f32>
  // CHECK-NEXT:    plan.collective all_gather %[[PART]] over "tp" dim 1 part <32> : {{.+}} -> !graph.tensor<[8, 64], f32>
  func.func @an_even_split_has_a_constant_extent() -> !graph.tensor<[8, 64], f32> {
    %w = graph.weight "w" in "f" at 0 strides [64, 1] : !graph.tensor<[8, 64{tp:4}], f32>
    %0 = dist.all_gather %w over "tp" : !graph.tensor<[8, 64{tp:4}], f32> -> !graph.tensor<[8, 64], f32>
    return %0 : !graph.tensor<[8, 64], f32>
  }

  // Rank 0 has two of the three heads, and rank 1 the last.
  // CHECK-LABEL: @an_uneven_split_keeps_units_whole
  // CHECK-NEXT:    graph.slice {{.+}} from <8*index(rank_tp, 2)> step 1
  // CHECK-NEXT:    graph.reshape {{.+}} -> !graph.tensor<[{{.*}}rank_tp{{.*}}, 4], f32>
  func.func @an_uneven_split_keeps_units_whole(%x: !graph.tensor<[12], f32>) {
    %0 = dist.keep_shard %x over "tp" : !graph.tensor<[12], f32> -> !graph.tensor<[12{tp:3}], f32>
    %1 = graph.reshape %0 : (!graph.tensor<[12{tp:3}], f32>) -> !graph.tensor<[3{tp}, 4], f32>
    return
  }

  // CHECK-LABEL: @an_iota_starts_at_its_shard
  // CHECK-DAG:     %[[IOTA:.+]] = graph.iota : !graph.tensor<[4], i64>
  // CHECK-DAG:     %[[START:.+]] = graph.size <4*index(rank_dp, 2)>
  // CHECK:         %[[STARTS:.+]] = graph.broadcast
  // CHECK:         graph.binary add %[[IOTA]], %[[STARTS]]
  func.func @an_iota_starts_at_its_shard() {
    %0 = graph.iota : !graph.tensor<[8{dp}], i64>
    return
  }

  // CHECK-LABEL: @only_the_first_rank_keeps_a_summand
  // CHECK:         %[[RANK:.+]] = graph.size <index(rank_tp, 2)>
  // CHECK:         graph.compare eq %[[RANK]]
  // CHECK:         %[[SUMMAND:.+]] = graph.select
  // CHECK:         plan.collective reduce_scatter %[[SUMMAND]] over "tp" dim 0 part <4>
  func.func @only_the_first_rank_keeps_a_summand(%x: !graph.tensor<[8], f32>) {
    %0 = dist.make_partial %x over "tp" : !graph.tensor<[8], f32> -> !graph.tensor<[8], f32, partial{tp}>
    %1 = dist.reduce_scatter %0 over "tp" : !graph.tensor<[8], f32, partial{tp}> -> !graph.tensor<[8{tp}], f32>
    return
  }

  // CHECK-LABEL: @a_maximum_is_exchanged_as_one
  // CHECK:         plan.collective all_reduce max %{{.+}} over "dp"
  func.func @a_maximum_is_exchanged_as_one(%x: !graph.tensor<[b], f32>) {
    %0 = dist.keep_shard %x over "dp" : !graph.tensor<[b], f32> -> !graph.tensor<[b{dp}], f32>
    %1 = graph.reduce max %0 [0] : (!graph.tensor<[b{dp}], f32>) -> !graph.tensor<[1], f32, partial_max{dp}>
    %2 = dist.all_reduce %1 over "dp" : !graph.tensor<[1], f32, partial_max{dp}> -> !graph.tensor<[1], f32>
    return
  }

  // CHECK-LABEL: @a_split_table_checks_the_global_index
  // CHECK-SAME:    (%[[IDS:.+]]: !graph.tensor
  // CHECK:         %[[TABLE:.+]] = graph.slice
  // CHECK:         %[[ALL:.+]] = graph.iota : !graph.tensor<[131], i64>
  // CHECK:         graph.gather %[[ALL]][%[[IDS]]] dim 0
  // CHECK:         %[[SAFE:.+]] = graph.select
  // CHECK:         %[[ROWS:.+]] = graph.gather %[[TABLE]][%[[SAFE]]] dim 0
  // CHECK:         %[[HELD:.+]] = graph.select %{{.+}}, %[[ROWS]],
  // CHECK:         plan.collective all_reduce %[[HELD]] over "tp"
  func.func @a_split_table_checks_the_global_index(%ids: !graph.tensor<[s], i64>) {
    %w = graph.weight "w" in "f" at 0 strides [8, 1] : !graph.tensor<[131{tp}, 8], f32>
    %0 = graph.gather %w[%ids] dim 0 : (!graph.tensor<[131{tp}, 8], f32>, !graph.tensor<[s], i64>) -> !graph.tensor<[s, 8], f32, partial{tp}>
    %1 = dist.all_reduce %0 over "tp" : !graph.tensor<[s, 8], f32, partial{tp}> -> !graph.tensor<[s, 8], f32>
    return
  }
}

// -----

module attributes {dist.mesh = #dist.mesh<tp = 2>} {
  func.func @collectives_come_first(%x: !graph.tensor<[8], f32>) {
    // expected-error @below {{has no collective yet}}
    %0 = dist.reshard %x over "tp" : !graph.tensor<[8], f32> -> !graph.tensor<[8{tp}], f32>
    return
  }
}
