// RUN: raddle-opt %s --raddle-fuse --split-input-file | FileCheck %s
// RUN: raddle-opt %s --raddle-fuse=libraries --split-input-file | FileCheck %s --check-prefix=CUDA

!heads = !graph.tensor<[1, s, 1, 8], bf16>
!bias = !graph.tensor<[1, 1, s, s], bf16>
!words = !graph.tensor<[1, 1, s, s], i64>
!key = !graph.tensor<[1, 1, 1, 1], i64>

// CHECK:       plan.kernel @attention_0
// CHECK:         graph.random
// CHECK:       plan.kernel @attention_gradient_1
// CHECK:         graph.random
// CHECK-LABEL: @dropout_is_never_stored
// CHECK-NEXT:    plan.launch @attention_0
// CHECK-NEXT:    %[[ALL:.+]]:3 = plan.launch @attention_gradient_1
// CHECK-NEXT:    return %[[ALL]]#1

// CUDA:        graph.attention_gradient {{.*}} -> (!graph.tensor<[1, s, 1, 8], f32>,
func.func @dropout_is_never_stored(%x: !heads, %g: !heads, %key: !key) -> !heads {
  %keys = graph.broadcast %key : (!key) -> !words
  %iota = graph.iota : !graph.tensor<[s * s], i64>
  %counter = graph.reshape %iota : (!graph.tensor<[s * s], i64>) -> !words
  %random = graph.random %keys, %counter : (!words, !words) -> !graph.tensor<[1, 1, s, s], f32>
  %keep = graph.cast %random : (!graph.tensor<[1, 1, s, s], f32>) -> !bias
  %bias = graph.splat(0.0 : bf16) : !bias
  %out = graph.attention %x, %x, %x, %bias, %keep scale 1.0 : (!heads, !heads, !heads, !bias, !bias) -> !heads
  %dq, %dk, %dv = graph.attention_gradient %x, %x, %x, %out, %g, %bias, %keep scale 1.0
      : (!heads, !heads, !heads, !heads, !heads, !bias, !bias) -> (!heads, !heads, !heads)
  return %dk : !heads
}

// -----

!rows = !graph.tensor<[s, 8], f32>
!square = !graph.tensor<[8, 8], f32>

// CHECK-LABEL: @a_product_is_stored_with_its_activation
// CHECK-NEXT:    %[[BOTH:.+]]:2 = plan.launch @matmul_0
// CHECK-NEXT:    return %[[BOTH]]#1, %[[BOTH]]#0
func.func @a_product_is_stored_with_its_activation(%x: !rows, %w: !square) -> (!rows, !rows) {
  %product = graph.matmul %x, %w : (!rows, !square) -> !rows
  %sum = graph.binary add %product, %x : (!rows, !rows) -> !rows
  %out = graph.unary tanh %sum : (!rows) -> !rows
  return %sum, %out : !rows, !rows
}

// -----

!state = !graph.tensor<[8, 8], f32>
plan.variable temporary @weight : !state
plan.variable temporary @mean : !state
plan.variable temporary @square : !state

// CHECK-LABEL: @an_update_is_one_kernel
// CHECK:         %{{.+}}:3 = plan.launch
// CHECK-NOT:     plan.launch
func.func @an_update_is_one_kernel(%g: !state) {
  %weight = plan.read @weight : !state
  %mean = plan.read @mean : !state
  %square = plan.read @square : !state
  %newMean = graph.binary add %mean, %g : (!state, !state) -> !state
  %newSquare = graph.binary max %square, %g : (!state, !state) -> !state
  %step = graph.binary div %newMean, %newSquare : (!state, !state) -> !state
  %newWeight = graph.binary sub %weight, %step : (!state, !state) -> !state
  plan.write @weight, %newWeight : !state
  plan.write @mean, %newMean : !state
  plan.write @square, %newSquare : !state
  return
}

// -----

!rows = !graph.tensor<[s, 8], f32>
!column = !graph.tensor<[s, 1], f32>
!flat = !graph.tensor<[s], f32>
!total = !graph.tensor<[1], f32>

// CHECK-LABEL: @rows_are_reduced_before_their_total_is
// CHECK-NEXT:    %[[ROWS:.+]] = plan.launch @reduce_0(%arg0)
// CHECK-NEXT:    plan.launch @reduce_1(%[[ROWS]])
func.func @rows_are_reduced_before_their_total_is(%x: !rows) -> !total {
  %tops = graph.reduce max %x [1] : (!rows) -> !column
  %flat = graph.reshape %tops : (!column) -> !flat
  %total = graph.reduce sum %flat [0] : (!flat) -> !total
  return %total : !total
}
