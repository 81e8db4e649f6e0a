// RUN: raddle-opt %s --split-input-file --raddle-generate-kernels=target=cuda:sm_90 --canonicalize | FileCheck %s
// RUN: raddle-opt %s --split-input-file -o /dev/null \
// RUN:   --pass-pipeline='builtin.module(raddle-generate-kernels{target=cuda:sm_90},builtin.module(raddle-lower-to-llvm))'

!rows = !graph.tensor<[s, 64], bf16>

// CHECK:       tasks = #graph.size<(s + 31)/32>, threads = 256
// CHECK-LABEL: llvm.func @each_thread_moves_sixteen_bytes
// CHECK-SAME:    nvvm.kernel
// CHECK-NOT:     scf.for
// CHECK:         llvm.load {{.+}} {alignment = 16 : i64} : !llvm.ptr -> vector<8xi16>
// CHECK:         llvm.store {{.+}} {alignment = 16 : i64} : vector<8xi16>
plan.kernel @each_thread_moves_sixteen_bytes {
^bb0(%x: !rows):
  %out = graph.unary neg %x : (!rows) -> !rows
  plan.yield %out : !rows
}

// -----

!rows = !graph.tensor<[s, t], f32>

// CHECK-LABEL: llvm.func @rows_of_unknown_length_are_not_aligned
// CHECK:         llvm.load {{.+}} {alignment = 4 : i64} : !llvm.ptr -> vector<4xf32>
plan.kernel @rows_of_unknown_length_are_not_aligned {
^bb0(%x: !rows):
  %out = graph.unary neg %x : (!rows) -> !rows
  plan.yield %out : !rows
}

// -----

!rows = !graph.tensor<[s, 768], f32>
!column = !graph.tensor<[s, 1], f32>

// CHECK-LABEL:   llvm.func @a_warp_sums_a_short_row
// CHECK-COUNT-5:   nvvm.shfl.sync bfly
// CHECK-NOT:       nvvm.barrier0
// CHECK:           return
plan.kernel @a_warp_sums_a_short_row {
^bb0(%x: !rows):
  %sum = graph.reduce sum %x [1] : (!rows) -> !column
  %sums = graph.broadcast %sum : (!column) -> !rows
  %out = graph.binary div %x, %sums : (!rows, !rows) -> !rows
  plan.yield %out : !rows
}

// -----

!rows = !graph.tensor<[s, 4096], i64>
!column = !graph.tensor<[s, 1], i64>

// CHECK:          llvm.mlir.global internal {{.+}} {addr_space = 3 : i32, alignment = 64 : i64} : !llvm.array<64 x i8>
// CHECK-LABEL:    llvm.func @a_block_sums_a_long_row
// CHECK-COUNT-10:   nvvm.shfl.sync bfly
// CHECK-COUNT-2:    nvvm.barrier0
plan.kernel @a_block_sums_a_long_row {
^bb0(%x: !rows):
  %sum = graph.reduce sum %x [1] : (!rows) -> !column
  plan.yield %sum : !column
}

// -----

!half = !graph.tensor<[2], f32>
!whole = !graph.tensor<[4], f32>

// CHECK-LABEL: llvm.func @lanes_may_start_before_their_tensor
// CHECK:         llvm.intr.masked.load {{.+}} {alignment = 16 : i32}
// CHECK:         llvm.intr.masked.load {{.+}} {alignment = 8 : i32}
plan.kernel @lanes_may_start_before_their_tensor {
^bb0(%x: !half, %y: !half):
  %out = graph.concat %x, %y dim 0 : (!half, !half) -> !whole
  plan.yield %out : !whole
}
