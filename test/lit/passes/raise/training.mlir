// RUN: raddle-opt %s --split-input-file --raddle-simplify=keep-layouts --raddle-recognize --raddle-simplify | FileCheck %s
// RUN: raddle-opt %s --split-input-file --raddle-set-precision=type=bf16 | FileCheck %s --check-prefix=BF16

!rows = !graph.tensor<[b, 4, s, 8], f32>
!columns = !graph.tensor<[b, 4, 8, s], f32>
!scores = !graph.tensor<[b, 4, s, s], f32>
!truths = !graph.tensor<[b, 4, s, s], i1>
!counts = !graph.tensor<[b, 4, s, s], i64>

module attributes {graph.state = []} {
// CHECK-LABEL: @dropout_becomes_keep
// CHECK:         %[[KEEP:.+]] = graph.select
// CHECK:         graph.attention {{.+}}, %[[KEEP]] scale 5.000000e-01
// BF16-LABEL:  @dropout_becomes_keep
// BF16:          %[[RANDOM:.+]] = graph.random {{.+}} f32>
// BF16:          graph.compare ge %[[RANDOM]], {{.+}} f32>) ->
func.func @dropout_becomes_keep(%q: !rows, %k: !columns, %v: !rows, %key: !counts, %index: !counts) -> !rows {
  %half = graph.splat(0.5 : f32) : !rows
  %scaled = graph.binary mul %q, %half : (!rows, !rows) -> !rows
  %product = graph.matmul %scaled, %k : (!rows, !columns) -> !scores
  %p = graph.softmax %product : (!scores) -> !scores
  %random = graph.random %key, %index : (!counts, !counts) -> !scores
  %rate = graph.splat(0.5 : f32) : !scores
  %kept = graph.compare ge %random, %rate : (!scores, !scores) -> !truths
  %two = graph.splat(2.0 : f32) : !scores
  %zero = graph.splat(0.0 : f32) : !scores
  %keep = graph.select %kept, %two, %zero : (!truths, !scores, !scores) -> !scores
  %dropped = graph.binary mul %p, %keep : (!scores, !scores) -> !scores
  %0 = graph.matmul %dropped, %v : (!scores, !rows) -> !rows
  return %0 : !rows
}

// CHECK-LABEL: @a_factor_that_may_have_a_gradient_stays
// CHECK-NOT:     graph.attention
func.func @a_factor_that_may_have_a_gradient_stays(%q: !rows, %k: !columns, %v: !rows, %gate: !scores) -> !rows {
  %product = graph.matmul %q, %k : (!rows, !columns) -> !scores
  %p = graph.softmax %product : (!scores) -> !scores
  %gated = graph.binary mul %p, %gate : (!scores, !scores) -> !scores
  %0 = graph.matmul %gated, %v : (!scores, !rows) -> !rows
  return %0 : !rows
}

// CHECK-LABEL: @detached_probabilities_stay
// CHECK:         %[[P:.+]] = graph.softmax
// CHECK-NEXT:    graph.detach %[[P]]
func.func @detached_probabilities_stay(%q: !rows, %k: !columns, %v: !rows) -> !rows {
  %product = graph.matmul %q, %k : (!rows, !columns) -> !scores
  %p = graph.softmax %product : (!scores) -> !scores
  %fixed = graph.detach %p : (!scores) -> !scores
  %0 = graph.matmul %fixed, %v : (!scores, !rows) -> !rows
  return %0 : !rows
}

// CHECK-LABEL: @a_wholly_filled_row_has_no_query
// CHECK:         graph.reduce max
// CHECK:         %[[QUERY:.+]] = graph.select
// CHECK:         graph.attention %[[QUERY]]
func.func @a_wholly_filled_row_has_no_query(%q: !rows, %k: !columns, %v: !rows, %mask: !truths) -> !rows {
  %product = graph.matmul %q, %k : (!rows, !columns) -> !scores
  %fill = graph.splat(-1.0e9 : f32) : !scores
  %masked = graph.select %mask, %product, %fill : (!truths, !scores, !scores) -> !scores
  %p = graph.softmax %masked : (!scores) -> !scores
  %0 = graph.matmul %p, %v : (!scores, !rows) -> !rows
  return %0 : !rows
}

// CHECK-LABEL: @a_finite_fill_with_a_bias_stays
// CHECK-NOT:     graph.attention
func.func @a_finite_fill_with_a_bias_stays(%q: !rows, %k: !columns, %v: !rows, %mask: !truths, %bias: !scores) -> !rows {
  %product = graph.matmul %q, %k : (!rows, !columns) -> !scores
  %fill = graph.splat(-1.0e30 : f32) : !scores
  %masked = graph.select %mask, %product, %fill : (!truths, !scores, !scores) -> !scores
  %biased = graph.binary add %masked, %bias : (!scores, !scores) -> !scores
  %p = graph.softmax %biased : (!scores) -> !scores
  %0 = graph.matmul %p, %v : (!scores, !rows) -> !rows
  return %0 : !rows
}

// CHECK-LABEL: @a_guarded_softmax_makes_no_nan
// CHECK:         %[[SAFE:.+]] = graph.select %[[MASKED:[0-9]+]], %[[ZERO:[0-9]+]], %arg0
// CHECK-NEXT:    %[[P:.+]] = graph.softmax %[[SAFE]]
// CHECK-NEXT:    graph.select %[[MASKED]], %[[ZERO]], %[[P]]
func.func @a_guarded_softmax_makes_no_nan(%x: !scores) -> !scores {
  %p = graph.softmax %x : (!scores) -> !scores
  %nan = graph.compare ne %p, %p : (!scores, !scores) -> !truths
  %zero = graph.splat(0.0 : f32) : !scores
  %0 = graph.select %nan, %zero, %p : (!truths, !scores, !scores) -> !scores
  return %0 : !scores
}
}

// -----

!hidden = !graph.tensor<[b, s, 8], f32>
!head = !graph.tensor<[8, 5], f32>
!logits = !graph.tensor<[b, s, 5], f32>
!flat = !graph.tensor<[b*s, 5], f32>
!row = !graph.tensor<[b*s, 1], f32>
!one = !graph.tensor<[1, 1], f32>

module attributes {graph.state = []} {
// CHECK-LABEL: @a_loss_keeps_its_dimensions_and_its_type
// CHECK-NOT:     b*s
// CHECK:         graph.reduce max %{{.+}} [2]
// CHECK-NOT:     b*s
// CHECK:         graph.reduce sum %{{.+}} [0, 1, 2]
// BF16-LABEL:  @a_loss_keeps_its_dimensions_and_its_type
// BF16:          graph.matmul {{.+}} bf16>
// BF16-NEXT:     graph.cast {{.+}} f32>
// BF16-NOT:      bf16
func.func @a_loss_keeps_its_dimensions_and_its_type(%x: !hidden, %w: !head) -> !one {
  %logits = graph.matmul %x, %w : (!hidden, !head) -> !logits
  %flat = graph.reshape %logits : (!logits) -> !flat
  %top = graph.reduce max %flat [1] : (!flat) -> !row
  %spread = graph.broadcast %top : (!row) -> !flat
  %shifted = graph.binary sub %flat, %spread : (!flat, !flat) -> !flat
  %0 = graph.reduce sum %shifted [0, 1] : (!flat) -> !one
  return %0 : !one
}
}

// -----

!logits = !graph.tensor<[b, s, 5], f32>
!flat = !graph.tensor<[b*s, 5], f32>
!one = !graph.tensor<[1, 1], f32>

// CHECK-LABEL: @inference_keeps_its_sum
// CHECK:         graph.reduce sum %{{.+}} [0, 1] : (!graph.tensor<[b*s, 5], f32>)
// BF16-LABEL:  @inference_keeps_its_sum
func.func @inference_keeps_its_sum(%logits: !logits) -> !one {
  %flat = graph.reshape %logits : (!logits) -> !flat
  %0 = graph.reduce sum %flat [0, 1] : (!flat) -> !one
  return %0 : !one
}
