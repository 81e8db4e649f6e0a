// RUN: raddle-opt %s --raddle-search-layout=parallel=tp=2 --raddle-verify-sharding | FileCheck %s

// The head binds the split, and the look-up then uses the same shard.
// CHECK:      %[[TABLE:.+]] = graph.weight "table" {{.+}}<[131{tp}, 16], f32>
// CHECK-NEXT: graph.gather %[[TABLE]]{{.+}} partial{tp}>
// CHECK:      %[[HEAD:.+]] = graph.transpose %[[TABLE]]
// CHECK-NEXT: graph.matmul %{{.+}}, %[[HEAD]] {{.+}} -> !graph.tensor<[s, 131{tp}], f32>

!table = !graph.tensor<[131, 16], f32>
!head = !graph.tensor<[16, 131], f32>
!ids = !graph.tensor<[s], i64>
!x = !graph.tensor<[s, 16], f32>
!logits = !graph.tensor<[s, 131], f32>

func.func @main(%ids: !ids) -> !logits {
  %table = graph.weight "table" in "f" at 0 strides [16, 1] : !table
  %0 = graph.gather %table[%ids] dim 0 : (!table, !ids) -> !x
  %1 = graph.norm %0 epsilon 1.0e-6 : (!x) -> !x
  %head = graph.transpose %table [1, 0] : (!table) -> !head
  %2 = graph.matmul %1, %head : (!x, !head) -> !logits
  return %2 : !logits
}
