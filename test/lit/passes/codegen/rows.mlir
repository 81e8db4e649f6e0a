// RUN: raddle-opt %s --split-input-file --raddle-generate-kernels=target=x86-64-v3 --canonicalize \
// RUN:   | FileCheck %s -DW=8
// RUN: raddle-opt %s --split-input-file --raddle-generate-kernels=target=x86-64-v4 --canonicalize \
// RUN:   | FileCheck %s -DW=16
// RUN: raddle-opt %s --split-input-file --raddle-generate-kernels=target=neoverse-n1 --canonicalize \
// RUN:   | FileCheck %s -DW=4

!flat = !graph.tensor<[b, s, 128], f32>
!heads = !graph.tensor<[b, s, 2, 64], f32>
!swapped = !graph.tensor<[b, 2, s, 64], f32>

// CHECK:       plan.symbols = [#graph.size<b>, #graph.size<s>]
// CHECK:       tasks = #graph.size<(b*s + 63)/64>
// CHECK-LABEL: llvm.func @views_keep_loads_contiguous
// CHECK-NOT:     masked
// CHECK:         llvm.load {{.+}} -> vector<[[W]]xf32>
// CHECK-NOT:     masked
// CHECK:         return
plan.kernel @views_keep_loads_contiguous {
^bb0(%x: !flat):
  %heads = graph.reshape %x : (!flat) -> !heads
  %out = graph.transpose %heads [0, 2, 1, 3] : (!heads) -> !swapped
  plan.yield %out : !swapped
}

// -----

!vector = !graph.tensor<[n], f32>

// CHECK-LABEL: llvm.func @tail_is_masked
// CHECK:         llvm.store {{.+}} : vector<[[W]]xf32>
// CHECK:         scf.if
// CHECK:           llvm.intr.masked.load
// CHECK:           llvm.intr.masked.store
plan.kernel @tail_is_masked {
^bb0(%x: !vector):
  %out = graph.unary neg %x : (!vector) -> !vector
  plan.yield %out : !vector
}

// -----

!rows = !graph.tensor<[s, 64], f32>
!column = !graph.tensor<[s, 1], f32>

// CHECK-LABEL: llvm.func @row_sum_precedes_the_columns
// CHECK:         scf.for {{.+}} -> (vector<[[W]]xf32>)
// CHECK:         vector.shuffle
// CHECK:         scf.for
// CHECK-NOT:     scf.for
// CHECK:           arith.divf {{.+}} : vector<[[W]]xf32>
plan.kernel @row_sum_precedes_the_columns {
^bb0(%x: !rows):
  %sum = graph.reduce sum %x [1] : (!rows) -> !column
  %sums = graph.broadcast %sum : (!column) -> !rows
  %out = graph.binary div %x, %sums : (!rows, !rows) -> !rows
  plan.yield %out : !rows
}

// -----

!rows = !graph.tensor<[s, 64], f32>
!row = !graph.tensor<[1, 64], f32>

// CHECK-LABEL: llvm.func @long_column_sums_stay_in_their_lanes
// CHECK:         scf.for {{.+}} -> (vector<[[W]]xf64>)
// CHECK-NOT:     vector.shuffle
// CHECK:         return
plan.kernel @long_column_sums_stay_in_their_lanes {
^bb0(%x: !rows):
  %sum = graph.reduce sum %x [0] : (!rows) -> !row
  plan.yield %sum : !row
}

// -----

!table = !graph.tensor<[11, 64], f32>
!ids = !graph.tensor<[s], i64>
!rows = !graph.tensor<[s, 64], f32>

// CHECK-LABEL: llvm.func @embedding_checks_its_index_and_copies_a_row
// CHECK:         %[[BAD:.+]] = arith.cmpi uge, %{{.+}}, %c11_i64 : i64
// CHECK:         scf.if %[[BAD]]
// CHECK:         llvm.load {{.+}} -> vector<[[W]]xf32>
plan.kernel @embedding_checks_its_index_and_copies_a_row {
^bb0(%table: !table, %ids: !ids):
  %out = graph.gather %table[%ids] dim 0 : (!table, !ids) -> !rows
  plan.yield %out : !rows
}
