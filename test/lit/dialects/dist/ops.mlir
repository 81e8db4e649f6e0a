// RUN: raddle-opt %s --split-input-file --verify-diagnostics | raddle-opt --split-input-file | FileCheck %s

!partial = !graph.tensor<[b{dp}, 6], f32, partial{tp}>
!whole = !graph.tensor<[b{dp}, 6], f32>
!columns = !graph.tensor<[b{dp}, 6{tp:3}], f32>

// CHECK: dist.mesh = #dist.mesh<dp = 2, tp = 4>
module attributes {dist.mesh = #dist.mesh<dp = 2, tp = 4>} {
  func.func @every_op_reads_back(%x: !partial) {
    // CHECK: dist.all_reduce %{{.+}} over "tp"
    %0 = dist.all_reduce %x over "tp" : !partial -> !whole
    // CHECK: dist.keep_shard %{{.+}} over "tp" : {{.+}} -> !graph.tensor<[b{dp}, 6{tp:3}], f32>
    %1 = dist.keep_shard %0 over "tp" : !whole -> !columns
    // CHECK: dist.all_gather
    %2 = dist.all_gather %1 over "tp" : !columns -> !whole
    // CHECK: dist.make_partial
    %3 = dist.make_partial %2 over "tp" : !whole -> !partial
    // CHECK: dist.reduce_scatter
    %4 = dist.reduce_scatter %3 over "tp" : !partial -> !columns
    // CHECK: dist.reshard
    %5 = dist.reshard %4 over "tp" : !columns -> !partial
    return
  }
}

// -----

// expected-error @below {{the mesh has two axes named "tp"}}
module attributes {dist.mesh = #dist.mesh<tp = 2, tp = 2>} {}

// -----

// expected-error @below {{mesh axis "tp" has 0 ranks}}
module attributes {dist.mesh = #dist.mesh<tp = 0>} {}

// -----

func.func @no_mesh(%x: !graph.tensor<[6{tp}], f32>) {
  // expected-error @below {{is over "tp", which the module's dist.mesh lacks}}
  %0 = dist.all_gather %x over "tp" : !graph.tensor<[6{tp}], f32> -> !graph.tensor<[6], f32>
  return
}

// -----

module attributes {dist.mesh = #dist.mesh<tp = 2>} {
  func.func @sum_of_replicas(%x: !graph.tensor<[6], f32>) {
    // expected-error @below {{cannot take an operand that is replicated over "tp"}}
    %0 = dist.all_reduce %x over "tp" : !graph.tensor<[6], f32> -> !graph.tensor<[6], f32>
    return
  }
}

// -----

module attributes {dist.mesh = #dist.mesh<tp = 2>} {
  func.func @wrong_result(%x: !graph.tensor<[6], f32>) {
    // expected-error @below {{cannot give a result that is a partial maximum over "tp"}}
    %0 = dist.make_partial %x over "tp" : !graph.tensor<[6], f32> -> !graph.tensor<[6], f32, partial_max{tp}>
    return
  }
}

// -----

module attributes {dist.mesh = #dist.mesh<dp = 2, tp = 2>} {
  func.func @two_axes_at_once(%x: !graph.tensor<[b{dp}, 6{tp}], f32>) {
    // expected-error @below {{may change only the layout over "tp"}}
    %0 = dist.all_gather %x over "tp" : !graph.tensor<[b{dp}, 6{tp}], f32> -> !graph.tensor<[b, 6], f32>
    return
  }
}
