// RUN: raddle-opt %s --raddle-insert-collectives | FileCheck %s

!partial = !graph.tensor<[s, 64], f32, partial{tp}>
!whole = !graph.tensor<[s, 64], f32>
!rows = !graph.tensor<[s{tp}, 64], f32>
!columns = !graph.tensor<[s, 64{tp}], f32>

module attributes {dist.mesh = #dist.mesh<tp = 2>} {
  // CHECK-LABEL: @changes_share_one_reduction
  // CHECK-NEXT:    %[[SUM:.+]] = dist.all_reduce
  // CHECK-NEXT:    %[[PART:.+]] = dist.keep_shard %[[SUM]]
  // CHECK-NEXT:    return %[[SUM]], %[[PART]]
  func.func @changes_share_one_reduction(%x: !partial) -> (!whole, !rows) {
    %0 = dist.reshard %x over "tp" : !partial -> !whole
    %1 = dist.reshard %x over "tp" : !partial -> !rows
    return %0, %1 : !whole, !rows
  }

  // CHECK-LABEL: @another_split_goes_through_the_whole
  // CHECK-NEXT:    %[[WHOLE:.+]] = dist.all_gather
  // CHECK-NEXT:    dist.keep_shard %[[WHOLE]]
  func.func @another_split_goes_through_the_whole(%x: !rows) -> !columns {
    %0 = dist.reshard %x over "tp" : !rows -> !columns
    return %0 : !columns
  }

  // CHECK-LABEL: @a_replica_needs_no_collective
  // CHECK-NEXT:    dist.make_partial
  // CHECK-NEXT:    return
  func.func @a_replica_needs_no_collective(%x: !whole) -> !partial {
    %0 = dist.reshard %x over "tp" : !whole -> !whole
    %1 = dist.reshard %0 over "tp" : !whole -> !partial
    return %1 : !partial
  }
}
