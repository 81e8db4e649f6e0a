// RUN: raddle-opt %s --raddle-verify-sharding --split-input-file --verify-diagnostics

!whole = !graph.tensor<[8, 8], f32>
!rows = !graph.tensor<[8{tp}, 8], f32>
!columns = !graph.tensor<[8, 8{tp}], f32>
!partial = !graph.tensor<[8, 8], f32, partial{tp}>

module attributes {dist.mesh = #dist.mesh<tp = 2>} {
  func.func @columns_then_rows_is_legal(%x: !whole) -> !whole {
    %up = graph.splat(1.0 : f32) : !columns
    %down = graph.splat(1.0 : f32) : !rows
    %0 = graph.matmul %x, %up : (!whole, !columns) -> !columns
    %1 = graph.matmul %0, %down : (!columns, !rows) -> !partial
    %once = dist.make_partial %x over "tp" : !whole -> !partial
    %2 = graph.binary add %1, %once : (!partial, !partial) -> !partial
    %3 = dist.all_reduce %2 over "tp" : !partial -> !whole
    return %3 : !whole
  }

  func.func @forgotten_sum() {
    %lhs = graph.splat(1.0 : f32) : !columns
    %rhs = graph.splat(1.0 : f32) : !rows
    // expected-error @below {{result is replicated over "tp", but must be a partial sum}}
    %0 = graph.matmul %lhs, %rhs : (!columns, !rows) -> !whole
    return
  }
}

// -----

!whole = !graph.tensor<[8], f32>
!partial = !graph.tensor<[8], f32, partial{tp}>

module attributes {dist.mesh = #dist.mesh<tp = 2>} {
  func.func @every_rank_adds_the_bias(%bias: !whole) {
    %sum = dist.make_partial %bias over "tp" : !whole -> !partial
    // expected-error @below {{operand 0 is a partial sum over "tp", but must be replicated}}
    %0 = graph.binary add %sum, %bias : (!partial, !whole) -> !partial
    return
  }
}

// -----

!whole = !graph.tensor<[8], f32>
!partial = !graph.tensor<[8], f32, partial{tp}>

module attributes {dist.mesh = #dist.mesh<tp = 2>} {
  func.func @unreduced_output(%x: !whole) -> !partial {
    %sum = dist.make_partial %x over "tp" : !whole -> !partial
    // expected-error @below {{takes only replicated tensors}}
    return %sum : !partial
  }
}

// -----

!split = !graph.tensor<[8{tp}], f32>

module attributes {dist.mesh = #dist.mesh<tp = 2>} {
  func.func @softmax_needs_its_row() {
    %x = graph.splat(1.0 : f32) : !split
    // expected-error @below {{operand 0 is split in dimension 0 into 8 units over "tp", but must be replicated}}
    %0 = graph.softmax %x : (!split) -> !split
    return
  }
}

// -----

module attributes {dist.mesh = #dist.mesh<tp = 2>} {
  func.func @a_split_cuts_a_head() {
    %x = graph.splat(1.0 : f32) : !graph.tensor<[12{tp}], f32>
    // expected-error @below {{operand 0 is split in dimension 0 into 12 units}}
    %0 = graph.reshape %x : (!graph.tensor<[12{tp}], f32>) -> !graph.tensor<[3{tp}, 4], f32>
    return
  }
}

// -----

func.func @no_such_axis() {
  // expected-error @below {{is sharded over "tp", which the module's dist.mesh lacks}}
  %x = graph.splat(1.0 : f32) : !graph.tensor<[8{tp}], f32>
  return
}

// -----

// expected-error @below {{takes only replicated inputs}}
func.func @split_input(%x: !graph.tensor<[8{tp}], f32>) {
  return
}

// -----

module attributes {dist.mesh = #dist.mesh<pp = 2, dp = 2>, graph.state = []} {
  func.func @a_whole_loss_would_count_twice(%loss: !graph.tensor<[], f32>) -> !graph.tensor<[], f32> {
    // expected-error @below {{gives a loss that is replicated over "dp", but must be a partial sum}}
    return %loss : !graph.tensor<[], f32>
  }
}
