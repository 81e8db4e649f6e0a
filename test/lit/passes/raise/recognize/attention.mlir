// RUN: raddle-opt %s --raddle-simplify=keep-layouts --raddle-recognize | FileCheck %s

!bshd = !graph.tensor<[b, s, 4, 8], f32>
!bhsd = !graph.tensor<[b, 4, s, 8], f32>
!bhds = !graph.tensor<[b, 4, 8, s], f32>
!bhss = !graph.tensor<[b, 4, s, s], f32>
!nsd = !graph.tensor<[4*b, s, 8], f32>
!nds = !graph.tensor<[4*b, 8, s], f32>
!nss = !graph.tensor<[4*b, s, s], f32>
!truths = !graph.tensor<[b, 4, s, s], i1>
!bytes = !graph.tensor<[b, 4, s, s], ui8>
!rowByte = !graph.tensor<[b, 4, s, 1], ui8>
!rowTruth = !graph.tensor<[b, 4, s, 1], i1>

// CHECK-LABEL: @decomposed_sdpa
// CHECK-NEXT:    %[[OUT:.+]] = graph.attention %arg0, %arg1, %arg2, %arg3 scale 2.500000e-01 zeroesMaskedRows
// CHECK-NEXT:    return %[[OUT]]
func.func @decomposed_sdpa(%q: !bshd, %k: !bshd, %v: !bshd, %bias: !bhss) -> !bshd {
  %qScale = graph.splat(0.5 : f32) : !bhsd
  %kScale = graph.splat(0.5 : f32) : !bhds
  %q0 = graph.transpose %q [0, 2, 1, 3] : (!bshd) -> !bhsd
  %q1 = graph.binary mul %q0, %qScale : (!bhsd, !bhsd) -> !bhsd
  %q2 = graph.reshape %q1 : (!bhsd) -> !nsd
  %k0 = graph.transpose %k [0, 2, 3, 1] : (!bshd) -> !bhds
  %k1 = graph.binary mul %k0, %kScale : (!bhds, !bhds) -> !bhds
  %k2 = graph.reshape %k1 : (!bhds) -> !nds
  %product = graph.matmul %q2, %k2 : (!nsd, !nds) -> !nss
  %heads = graph.reshape %product : (!nss) -> !bhss
  %scores = graph.binary add %heads, %bias : (!bhss, !bhss) -> !bhss
  %p = graph.softmax %scores : (!bhss) -> !bhss
  %lowest = graph.splat(0xFF800000 : f32) : !bhss
  %masked = graph.compare eq %scores, %lowest : (!bhss, !bhss) -> !truths
  %seen = graph.unary not %masked : (!truths) -> !truths
  %bytes = graph.cast %seen : (!truths) -> !bytes
  %most = graph.reduce max %bytes [3] : (!bytes) -> !rowByte
  %nought = graph.splat(0 : ui8) : !rowByte
  %any = graph.compare gt %most, %nought : (!rowByte, !rowByte) -> !rowTruth
  %none = graph.unary not %any : (!rowTruth) -> !rowTruth
  %blind = graph.broadcast %none : (!rowTruth) -> !truths
  %zero = graph.splat(0.0 : f32) : !bhss
  %safe = graph.select %blind, %zero, %p : (!truths, !bhss, !bhss) -> !bhss
  %p0 = graph.reshape %safe : (!bhss) -> !nss
  %v0 = graph.transpose %v [0, 2, 1, 3] : (!bshd) -> !bhsd
  %v1 = graph.reshape %v0 : (!bhsd) -> !nsd
  %mix = graph.matmul %p0, %v1 : (!nss, !nsd) -> !nsd
  %0 = graph.reshape %mix : (!nsd) -> !bhsd
  %1 = graph.transpose %0 [0, 2, 1, 3] : (!bhsd) -> !bshd
  return %1 : !bshd
}

// CHECK-LABEL: @nan_guard
// CHECK:         graph.attention {{.+}} scale 1.000000e+00 zeroesMaskedRows
func.func @nan_guard(%q: !bhsd, %k: !bhds, %v: !bhsd) -> !bhsd {
  %scores = graph.matmul %q, %k : (!bhsd, !bhds) -> !bhss
  %p = graph.softmax %scores : (!bhss) -> !bhss
  %nan = graph.compare ne %p, %p : (!bhss, !bhss) -> !truths
  %zero = graph.splat(0.0 : f32) : !bhss
  %safe = graph.select %nan, %zero, %p : (!truths, !bhss, !bhss) -> !bhss
  %0 = graph.matmul %safe, %v : (!bhss, !bhsd) -> !bhsd
  return %0 : !bhsd
}

// CHECK-LABEL: @finite_fill_stays_finite
// CHECK-DAG:     %[[FILL:.+]] = graph.splat(-3.40282347E+38 : f32)
// CHECK-DAG:     %[[HALF:.+]] = graph.splat(5.000000e-01 : f32)
// CHECK-DAG:     %[[SCALED:.+]] = graph.binary mul %arg3, %[[HALF]]
// CHECK:         %[[BIAS:.+]] = graph.select %arg4, %[[SCALED]], %[[FILL]]
// CHECK-NEXT:    graph.attention {{.+}}, %[[BIAS]] scale 5.000000e-01 :
func.func @finite_fill_stays_finite(%q: !bhsd, %k: !bhds, %v: !bhsd, %bias: !bhss, %keep: !truths) -> !bhsd {
  %product = graph.matmul %q, %k : (!bhsd, !bhds) -> !bhss
  %biased = graph.binary add %bias, %product : (!bhss, !bhss) -> !bhss
  %two = graph.splat(2.0 : f32) : !bhss
  %scaled = graph.binary div %biased, %two : (!bhss, !bhss) -> !bhss
  %fill = graph.splat(-3.40282347E+38 : f32) : !bhss
  %scores = graph.select %keep, %scaled, %fill : (!truths, !bhss, !bhss) -> !bhss
  %p = graph.softmax %scores : (!bhss) -> !bhss
  %0 = graph.matmul %p, %v : (!bhss, !bhsd) -> !bhsd
  return %0 : !bhsd
}

// Added to -1e9, the scores of a wholly masked row would still differ.
// CHECK-LABEL: @lone_fill_is_lowered
// CHECK:         graph.splat(-1.000000e+20 : f32)
// CHECK:         graph.attention
func.func @lone_fill_is_lowered(%q: !bhsd, %k: !bhds, %v: !bhsd, %hide: !truths) -> !bhsd {
  %product = graph.matmul %q, %k : (!bhsd, !bhds) -> !bhss
  %fill = graph.splat(-1.0e9 : f32) : !bhss
  %scores = graph.select %hide, %fill, %product : (!truths, !bhss, !bhss) -> !bhss
  %p = graph.softmax %scores : (!bhss) -> !bhss
  %0 = graph.matmul %p, %v : (!bhss, !bhsd) -> !bhsd
  return %0 : !bhsd
}

// CHECK-LABEL: @fill_that_a_bias_can_rival_stays
// CHECK-NOT:     graph.attention
func.func @fill_that_a_bias_can_rival_stays(%q: !bhsd, %k: !bhds, %v: !bhsd, %bias: !bhss, %hide: !truths) -> !bhsd {
  %product = graph.matmul %q, %k : (!bhsd, !bhds) -> !bhss
  %fill = graph.splat(-1.0e9 : f32) : !bhss
  %filled = graph.select %hide, %fill, %product : (!truths, !bhss, !bhss) -> !bhss
  %scores = graph.binary add %filled, %bias : (!bhss, !bhss) -> !bhss
  %p = graph.softmax %scores : (!bhss) -> !bhss
  %0 = graph.matmul %p, %v : (!bhss, !bhsd) -> !bhsd
  return %0 : !bhsd
}

// CHECK-LABEL: @capped_scores_stay
// CHECK-NOT:     graph.attention
func.func @capped_scores_stay(%q: !bhsd, %k: !bhds, %v: !bhsd) -> !bhsd {
  %product = graph.matmul %q, %k : (!bhsd, !bhds) -> !bhss
  %scores = graph.unary tanh %product : (!bhss) -> !bhss
  %p = graph.softmax %scores : (!bhss) -> !bhss
  %0 = graph.matmul %p, %v : (!bhss, !bhsd) -> !bhsd
  return %0 : !bhsd
}

// CHECK-LABEL: @returned_probabilities_stay
// CHECK-NOT:     graph.attention
func.func @returned_probabilities_stay(%q: !bhsd, %k: !bhds, %v: !bhsd) -> (!bhsd, !bhss) {
  %scores = graph.matmul %q, %k : (!bhsd, !bhds) -> !bhss
  %p = graph.softmax %scores : (!bhss) -> !bhss
  %0 = graph.matmul %p, %v : (!bhss, !bhsd) -> !bhsd
  return %0, %p : !bhsd, !bhss
}

!half = !graph.tensor<[b, 8, 8], bf16>
!wide = !graph.tensor<[b, 8, 8], f32>

// CHECK-LABEL: @half_precision_stays_narrow
// CHECK:         graph.attention {{.+}} -> !graph.tensor<[b, 8, 1, 8], bf16>
func.func @half_precision_stays_narrow(%x: !half, %bias: !half) -> !half {
  %product = graph.matmul %x, %x : (!half, !half) -> !half
  %sum = graph.binary add %product, %bias : (!half, !half) -> !half
  %scores = graph.cast %sum : (!half) -> !wide
  %p = graph.softmax %scores : (!wide) -> !wide
  %narrow = graph.cast %p : (!wide) -> !half
  %0 = graph.matmul %narrow, %x : (!half, !half) -> !half
  return %0 : !half
}

// CHECK-LABEL: @wide_bias_widens_attention
// CHECK:         graph.attention {{.+}} -> !graph.tensor<[b, 8, 1, 8], f32>
func.func @wide_bias_widens_attention(%x: !half, %bias: !wide) -> !half {
  %product = graph.matmul %x, %x : (!half, !half) -> !half
  %wide = graph.cast %product : (!half) -> !wide
  %scores = graph.binary add %wide, %bias : (!wide, !wide) -> !wide
  %p = graph.softmax %scores : (!wide) -> !wide
  %narrow = graph.cast %p : (!wide) -> !half
  %0 = graph.matmul %narrow, %x : (!half, !half) -> !half
  return %0 : !half
}

!rows = !graph.tensor<[4*b*s, s], f32>

// CHECK-LABEL: @softmax_of_a_flat_matrix
// CHECK:         graph.attention {{.+}} -> !graph.tensor<[b, s, 4, 8], f32>
func.func @softmax_of_a_flat_matrix(%q: !bhsd, %k: !bhds, %v: !bhsd) -> !bhsd {
  %scores = graph.matmul %q, %k : (!bhsd, !bhds) -> !bhss
  %rows = graph.reshape %scores : (!bhss) -> !rows
  %flat = graph.softmax %rows : (!rows) -> !rows
  %p = graph.reshape %flat : (!rows) -> !bhss
  %0 = graph.matmul %p, %v : (!bhss, !bhsd) -> !bhsd
  return %0 : !bhsd
}

!two = !graph.tensor<[2, 4, 4], f32>
!four = !graph.tensor<[4, 2, 4], f32>
!values = !graph.tensor<[4, 4, 4], f32>

// CHECK-LABEL: @rows_that_change_batch_stay
// CHECK-NOT:     graph.attention
func.func @rows_that_change_batch_stay(%x: !two, %v: !values) -> !four {
  %scores = graph.matmul %x, %x : (!two, !two) -> !two
  %p = graph.softmax %scores : (!two) -> !two
  %dealt = graph.reshape %p : (!two) -> !four
  %0 = graph.matmul %dealt, %v : (!four, !values) -> !four
  return %0 : !four
}
