// RUN: raddle-opt %s --raddle-form-reduce-scatter | FileCheck %s

!partial = !graph.tensor<[s, 64], f32, partial{tp}>
!whole = !graph.tensor<[s, 64], f32>
!rows = !graph.tensor<[s{tp}, 64], f32>
!batch = !graph.tensor<[s{dp}, 64], f32>

module attributes {dist.mesh = #dist.mesh<dp = 2, tp = 2>} {
  // CHECK-LABEL: @same_axis_merges
  // CHECK-SAME:    (%[[X:.+]]: !graph.tensor
  // CHECK-NEXT:    %[[PART:.+]] = dist.reduce_scatter %[[X]] over "tp"
  // CHECK-NEXT:    return %[[PART]]
  func.func @same_axis_merges(%x: !partial) -> !rows {
    %sum = dist.all_reduce %x over "tp" : !partial -> !whole
    %part = dist.keep_shard %sum over "tp" : !whole -> !rows
    return %part : !rows
  }

  // CHECK-LABEL: @another_axis_stays
  // CHECK-NEXT:    dist.all_reduce
  // CHECK-NEXT:    dist.keep_shard
  func.func @another_axis_stays(%x: !partial) -> !batch {
    %sum = dist.all_reduce %x over "tp" : !partial -> !whole
    %part = dist.keep_shard %sum over "dp" : !whole -> !batch
    return %part : !batch
  }

  // CHECK-LABEL: @a_needed_sum_stays
  // CHECK-NEXT:    dist.all_reduce
  // CHECK-NEXT:    dist.keep_shard
  func.func @a_needed_sum_stays(%x: !partial) -> (!rows, !whole) {
    %sum = dist.all_reduce %x over "tp" : !partial -> !whole
    %part = dist.keep_shard %sum over "tp" : !whole -> !rows
    return %part, %sum : !rows, !whole
  }
}
