// RUN: raddle-opt %s --raddle-derive-step --split-input-file --verify-diagnostics | FileCheck %s

!ids = !graph.tensor<[b, s], i64>
!table = !graph.tensor<[8, 8], f32>
!rows = !graph.tensor<[b, s, 8], f32>
!heads = !graph.tensor<[b, s, 1, 8], f32>
!count = !graph.tensor<[s], i64>
!places = !graph.tensor<[b, 1, s, s], i64>
!mask = !graph.tensor<[b, 1, s, s], i1>
!bias = !graph.tensor<[b, 1, s, s], f32>

// The mask becomes a window, and the last product is for the samples alone.
// CHECK-LABEL: func @main
// CHECK-SAME:    "tokens"{{.+}}"positions"{{.+}}"sequences"{{.+}}"page_table"{{.+}}"sampled"
// CHECK-NOT:     graph.compare
// CHECK:         graph.cached_attention {{.+}} window 5 {{.+}} -> !graph.tensor<[tokens, 1, 8], f32>
// CHECK:         graph.matmul {{.+}}samples, 8], f32>
func.func @main(%ids: !ids) -> !rows {
  %table = graph.weight "table" in "w.bin" at 0 strides [8, 1] : !table
  %x = graph.gather %table[%ids] dim 0 : (!table, !ids) -> !rows
  %heads = graph.reshape %x : (!rows) -> !heads
  %count = graph.iota : !count
  %row = graph.reshape %count : (!count) -> !graph.tensor<[1, 1, 1, s], i64>
  %column = graph.reshape %count : (!count) -> !graph.tensor<[1, 1, s, 1], i64>
  %key = graph.broadcast %row : (!graph.tensor<[1, 1, 1, s], i64>) -> !places
  %query = graph.broadcast %column : (!graph.tensor<[1, 1, s, 1], i64>) -> !places
  %past = graph.compare le %key, %query : (!places, !places) -> !mask
  %five = graph.splat (5 : i64) : !places
  %reach = graph.binary add %key, %five : (!places, !places) -> !places
  %near = graph.compare gt %reach, %query : (!places, !places) -> !mask
  %seen = graph.binary and %past, %near : (!mask, !mask) -> !mask
  %zero = graph.splat (0.0 : f32) : !bias
  %never = graph.splat (0xFF800000 : f32) : !bias
  %bias = graph.select %seen, %zero, %never : (!mask, !bias, !bias) -> !bias
  %out = graph.attention %heads, %heads, %heads, %bias scale 0.5 : (!heads, !heads, !heads, !bias) -> !heads
  %y = graph.reshape %out : (!heads) -> !rows
  %logits = graph.matmul %y, %table : (!rows, !table) -> !rows
  return %logits : !rows
}

// -----

!ids = !graph.tensor<[b, s], i64>
!table = !graph.tensor<[8, 8], f32>
!rows = !graph.tensor<[b, s, 8], f32>
!heads = !graph.tensor<[b, s, 1, 8], f32>
!count = !graph.tensor<[s], i64>
!places = !graph.tensor<[b, 1, s, s], i64>
!mask = !graph.tensor<[b, 1, s, s], i1>
!bias = !graph.tensor<[b, 1, s, s], f32>

func.func @main(%ids: !ids) -> !rows {
  %table = graph.weight "table" in "w.bin" at 0 strides [8, 1] : !table
  %x = graph.gather %table[%ids] dim 0 : (!table, !ids) -> !rows
  %heads = graph.reshape %x : (!rows) -> !heads
  %count = graph.iota : !count
  %row = graph.reshape %count : (!count) -> !graph.tensor<[1, 1, 1, s], i64>
  %column = graph.reshape %count : (!count) -> !graph.tensor<[1, 1, s, 1], i64>
  %key = graph.broadcast %row : (!graph.tensor<[1, 1, 1, s], i64>) -> !places
  %query = graph.broadcast %column : (!graph.tensor<[1, 1, s, 1], i64>) -> !places
  %seen = graph.compare ge %key, %query : (!places, !places) -> !mask
  %zero = graph.splat (0.0 : f32) : !bias
  %never = graph.splat (0xFF800000 : f32) : !bias
  %bias = graph.select %seen, %zero, %never : (!mask, !bias, !bias) -> !bias
  // expected-error @below {{this attention may look ahead}}
  %out = graph.attention %heads, %heads, %heads, %bias scale 0.5 : (!heads, !heads, !heads, !bias) -> !heads
  %y = graph.reshape %out : (!heads) -> !rows
  %logits = graph.matmul %y, %table : (!rows, !table) -> !rows
  return %logits : !rows
}

// -----

!ids = !graph.tensor<[b, s], i64>
!table = !graph.tensor<[8, 8], f32>
!rows = !graph.tensor<[b, s, 8], f32>

func.func @main(%ids: !ids) -> !rows {
  %table = graph.weight "table" in "w.bin" at 0 strides [8, 1] : !table
  %x = graph.gather %table[%ids] dim 0 : (!table, !ids) -> !rows
  // expected-error @below {{this slice carries values from one position to another}}
  %reversed = graph.slice %x dim 1 from <s - 1> step -1 : (!rows) -> !rows
  return %reversed : !rows
}

// -----

!ids = !graph.tensor<[b, s], i64>
!table = !graph.tensor<[8, 8], f32>
!rows = !graph.tensor<[b, s, 8], f32>

func.func @main(%ids: !ids) -> !rows {
  %table = graph.weight "table" in "w.bin" at 0 strides [8, 1] : !table
  %x = graph.gather %table[%ids] dim 0 : (!table, !ids) -> !rows
  %sum = graph.reduce sum %x [0] : (!rows) -> !graph.tensor<[1, s, 8], f32>
  // expected-error @below {{makes a sequence depend on its batch}}
  %each = graph.broadcast %sum : (!graph.tensor<[1, s, 8], f32>) -> !rows
  return %each : !rows
}
