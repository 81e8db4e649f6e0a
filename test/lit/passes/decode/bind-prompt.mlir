// RUN: raddle-opt %s --raddle-bind-prompt --split-input-file --verify-diagnostics | FileCheck %s

!ids = !graph.tensor<[b, s], i64>
!other = !graph.tensor<[c, t], i64>
!table = !graph.tensor<[50, 50], f32>
!logits = !graph.tensor<[b, s, 50], f32>

// The mask is ones, the positions count, and only the logits are left.
// CHECK-LABEL: func @main
// CHECK-SAME:    (%[[IDS:[^:]+]]: !graph.tensor<[b, s], i64>) -> !graph.tensor<[b, s, 50], f32>
// CHECK-DAG:     %[[ONES:.+]] = graph.splat(1
// CHECK-DAG:     graph.iota : !graph.tensor<[s], i64>
// CHECK:         graph.binary mul %[[IDS]]
func.func @main(%mask: !ids {graph.name = "attention_mask"}, %ids: !ids {graph.name = "input_ids"},
                %at: !ids {graph.name = "position_ids"}) -> (!ids, !logits {graph.name = "logits"}) {
  %table = graph.weight "table" in "w.bin" at 0 strides [50, 1] : !table
  %kept = graph.binary mul %ids, %mask : (!ids, !ids) -> !ids
  %moved = graph.binary add %kept, %at : (!ids, !ids) -> !ids
  %logits = graph.gather %table[%moved] dim 0 : (!table, !ids) -> !logits
  return %kept, %logits : !ids, !logits
}

// -----

!x = !graph.tensor<[b, s, 8], f32>

// expected-error @below {{but this one needs 'pixels' of [b, s, 8]}}
module {
  func.func @main(%x: !x {graph.name = "pixels"}) -> !x {
    return %x : !x
  }
}

// -----

!ids = !graph.tensor<[b, s], i64>

func.func @main(%ids: !ids) -> !ids {
  // expected-error @below {{gives float logits of (batch, position, vocabulary)}}
  %sum = graph.binary add %ids, %ids : (!ids, !ids) -> !ids
  return %sum : !ids
}
