// RUN: raddle-opt %s --raddle-prepare-masks | FileCheck %s

!heads = !graph.tensor<[1, s, 1, 8], bf16>
!bias = !graph.tensor<[1, 1, s, s], bf16>
!line = !graph.tensor<[1, 1, 1, s], i64>
!positions = !graph.tensor<[1, 1, s, s], i64>
!mask = !graph.tensor<[1, 1, s, s], i1>

// CHECK-LABEL: @masks
func.func @masks(%x: !heads, %padding: !mask) -> (!heads, !heads, !heads) {
  %iota = graph.iota : !graph.tensor<[s], i64>
  %line = graph.reshape %iota : (!graph.tensor<[s], i64>) -> !line
  %keys = graph.broadcast %line : (!line) -> !positions
  %queries = graph.transpose %keys [0, 1, 3, 2] : (!positions) -> !positions
  %zero = graph.splat(0.0 : bf16) : !bias
  %never = graph.splat(0xFF80 : bf16) : !bias

  // CHECK:      %[[CAUSAL:.+]] = graph.select
  // CHECK-NEXT: graph.attention %arg0, %arg0, %arg0, %[[CAUSAL]] {{.+}} {plan.causal = true}
  %past = graph.compare le %keys, %queries : (!positions, !positions) -> !mask
  %causal = graph.select %past, %zero, %never : (!mask, !bias, !bias) -> !bias
  %a = graph.attention %x, %x, %x, %causal scale 1.0 : (!heads, !heads, !heads, !bias) -> !heads

  // Padding may hide a whole row, which is restored afterwards.
  // CHECK:      graph.binary max
  // CHECK:      %[[PADDED:.+]] = graph.attention {{.+}} {plan.causal = false}
  // CHECK:      graph.reduce max
  // CHECK:      graph.select %{{.+}}, %{{.+}}, %[[PADDED]]
  %visible = graph.binary and %past, %padding : (!mask, !mask) -> !mask
  %padded = graph.select %visible, %zero, %never : (!mask, !bias, !bias) -> !bias
  %b = graph.attention %x, %x, %x, %padded scale 1.0 zeroesMaskedRows
      : (!heads, !heads, !heads, !bias) -> !heads

  // CHECK:      graph.compare ge
  // CHECK-NOT:  plan.causal
  %future = graph.compare ge %keys, %queries : (!positions, !positions) -> !mask
  %backwards = graph.select %future, %zero, %never : (!mask, !bias, !bias) -> !bias
  %c = graph.attention %x, %x, %x, %backwards scale 1.0 : (!heads, !heads, !heads, !bias) -> !heads
  return %a, %b, %c : !heads, !heads, !heads
}
