// RUN: raddle-opt %s --split-input-file --raddle-generate-kernels=target=cuda:sm_90 --canonicalize | FileCheck %s

!lhs = !graph.tensor<[b, s, 100], f32>
!rhs = !graph.tensor<[100, 130], f32>
!out = !graph.tensor<[b, s, 130], f32>

// CHECK:          tasks = #graph.size<3*((b*s + 63)/64)>, threads = 256
// CHECK-LABEL:    llvm.func @operands_pass_through_shared_memory
// CHECK:            nvvm.barrier0
// CHECK-COUNT-16:   llvm.intr.fmuladd
// CHECK:            nvvm.barrier0
plan.kernel @operands_pass_through_shared_memory {
^bb0(%x: !lhs, %w: !rhs):
  %out = graph.matmul %x, %w : (!lhs, !rhs) -> !out
  plan.yield %out : !out
}

// -----

!heads = !graph.tensor<[b, s, 4, 100], f32>
!shared = !graph.tensor<[b, t, 2, 100], f32>
!bias = !graph.tensor<[b, 4, s, t], f32>

// The scores take one tile of shared memory, however long the sequences are.
// CHECK:       scratchBytes = #graph.size<25216>, tasks = #graph.size<4*b*((s + 63)/64)>
// CHECK-LABEL: llvm.func @attention_is_tiled
// CHECK:         nvvm.shfl.sync bfly
plan.kernel @attention_is_tiled {
^bb0(%q: !heads, %k: !shared, %bias: !bias):
  %out = graph.attention %q, %k, %k, %bias scale 0.1 : (!heads, !shared, !shared, !bias) -> !heads
  plan.yield %out : !heads
}
