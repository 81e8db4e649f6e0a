// RUN: raddle-opt %s --raddle-cut-stages --split-input-file --verify-diagnostics | FileCheck %s

!rows = !graph.tensor<[s, 8], f32>
!matrix = !graph.tensor<[8, 8], f32>

// The weight and what follows from the input are copied. The first product is
// handed on through the middle chunk, which has no use for it.
// CHECK:       func.func private @main
// CHECK-LABEL: @chunk_0
// CHECK:         %[[FIRST:.+]] = graph.matmul
// CHECK-NEXT:    plan.send %[[FIRST]] to 1
// CHECK-LABEL: @chunk_1
// CHECK-NEXT:    %[[FIRST:.+]] = plan.receive from 0
// CHECK-NEXT:    %[[SECOND:.+]] = graph.unary tanh %[[FIRST]]
// CHECK-NEXT:    plan.send %[[SECOND]] to 2
// CHECK-NEXT:    plan.send %[[FIRST]] to 2
// CHECK-LABEL: @chunk_2
// CHECK-NEXT:    %[[SECOND:.+]] = plan.receive from 1
// CHECK-NEXT:    %[[FIRST:.+]] = plan.receive from 1
// CHECK-NEXT:    %[[W:.+]] = graph.weight "w"
// CHECK-NEXT:    graph.unary exp %arg0
// CHECK-NEXT:    graph.binary add %[[FIRST]]
// CHECK:         graph.matmul %{{.+}}, %[[W]]
module attributes {dist.mesh = #dist.mesh<pp = 3>} {
  func.func @main(%x: !rows) -> !rows {
    %w = graph.weight "w" in "f" at 0 strides [8, 1] : !matrix
    %cheap = graph.unary exp %x : (!rows) -> !rows
    %first = graph.matmul %cheap, %w : (!rows, !matrix) -> !rows
    plan.layer startsChunk
    %second = graph.unary tanh %first : (!rows) -> !rows
    plan.layer startsChunk
    %skip = graph.binary add %first, %cheap : (!rows, !rows) -> !rows
    %sum = graph.binary add %second, %skip : (!rows, !rows) -> !rows
    %last = graph.matmul %sum, %w : (!rows, !matrix) -> !rows
    return %last : !rows
  }
}

// -----

// CHECK:      func.func @main
// CHECK-NEXT:   return
func.func @main(%x: !graph.tensor<[4], f32>) -> !graph.tensor<[4], f32> {
  return %x : !graph.tensor<[4], f32>
}

// -----

module attributes {dist.mesh = #dist.mesh<pp = 2>} {
  // expected-error @below {{cannot deal 1 chunks to 2 stages}}
  func.func @main() {
    return
  }
}
