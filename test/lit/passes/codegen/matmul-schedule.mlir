// RUN: raddle-opt %s --split-input-file --raddle-generate-kernels=target=x86-64-v3 --canonicalize \
// RUN:   | FileCheck %s

!x = !graph.tensor<[b, s, 512], f32>
!panels = !graph.tensor<[7, 512, 16], f32>
!moved = !graph.tensor<[512, 7, 16], f32>
!padded = !graph.tensor<[512, 112], f32>
!weight = !graph.tensor<[512, 100], f32>
!y = !graph.tensor<[b, s, 100], f32>

// Many rows, a few and one have a function each. The first has a tile of 6 rows
// of 2 vectors, and its loop takes 4 steps at a time.
// CHECK-LABEL: llvm.func @panels_are_read_in_place
// CHECK-NOT:     masked
// CHECK:         llvm.call @[[MANY:product.16xf32[^(]*]](
// CHECK:         arith.negf
// CHECK:         llvm.intr.masked.store
// CHECK:         llvm.call @product.16xf32.{{.*}}.carry.stream(
// CHECK:         llvm.call @product.64xf32.{{.*}}.row.stream(
// CHECK:       llvm.func hidden @[[MANY]](
// CHECK:         %{{.+}}:12 = scf.for
// CHECK:           llvm.intr.prefetch
// CHECK-COUNT-48:  vector.fma
// CHECK-NEXT:      scf.yield
plan.kernel @panels_are_read_in_place {
^bb0(%x: !x, %panels: !panels):
  %moved = graph.transpose %panels [1, 0, 2] : (!panels) -> !moved
  %padded = graph.reshape %moved : (!moved) -> !padded
  %weight = graph.slice %padded dim 1 from <0> step 1 : (!padded) -> !weight
  %y = graph.matmul %x, %weight : (!x, !weight) -> !y
  %out = graph.unary neg %y : (!y) -> !y
  plan.yield %out : !y
}

// -----

!x = !graph.tensor<[m, 8], f32>
!flat = !graph.tensor<[122], f32>
!rows = !graph.tensor<[8, 10], f32>
!y = !graph.tensor<[m, 10], f32>

// The rows are a panel's width apart, but the argument ends within the last.
// CHECK-LABEL: llvm.func @short_panel_is_packed
// CHECK:         llvm.intr.masked.load
// CHECK:         llvm.call @product.16xf32.by4.80xf32(
plan.kernel @short_panel_is_packed {
^bb0(%x: !x, %flat: !flat):
  %rows = graph.windows %flat dim 0 stride 16 dilation 1 : (!flat) -> !rows
  %y = graph.matmul %x, %rows : (!x, !rows) -> !y
  plan.yield %y : !y
}

// -----

!x = !graph.tensor<[m, k], f32>
!stored = !graph.tensor<[n, k], f32>
!rhs = !graph.tensor<[k, n], f32>
!y = !graph.tensor<[m, n], f32>

// CHECK-LABEL: llvm.func @transposes_in_registers
// CHECK-NOT:     gather
// CHECK-COUNT-24: vector.shuffle
// CHECK-NOT:     gather
// CHECK:         return
plan.kernel @transposes_in_registers {
^bb0(%x: !x, %stored: !stored):
  %rhs = graph.transpose %stored [1, 0] : (!stored) -> !rhs
  %y = graph.matmul %x, %rhs : (!x, !rhs) -> !y
  plan.yield %y : !y
}

// -----

!x = !graph.tensor<[9, 4, 8], f32>
!rhs = !graph.tensor<[9, 8, 5], f32>
!y = !graph.tensor<[9, 4, 5], f32>

// CHECK:       plan.kernel @small_batches_share_a_task
// CHECK-SAME:    tasks = #graph.size<1>
plan.kernel @small_batches_share_a_task {
^bb0(%x: !x, %rhs: !rhs):
  %y = graph.matmul %x, %rhs : (!x, !rhs) -> !y
  plan.yield %y : !y
}

// -----

!stored = !graph.tensor<[40, k], f32>
!lhs = !graph.tensor<[k, 40], f32>
!rhs = !graph.tensor<[40, 16], f32>
!ends = !graph.tensor<[3], i64>
!y = !graph.tensor<[3, k, 16], f32>

// Many rows, a few and one each pack the left side. The length of a group is
// data, so it cannot size their scratch memory.
// CHECK-LABEL: plan.kernel @scratch_is_sized_by_the_model
// CHECK-NOT:     $
// CHECK:         graph.grouped_outer
plan.kernel @scratch_is_sized_by_the_model {
^bb0(%stored: !stored, %rhs: !rhs, %ends: !ends):
  %lhs = graph.transpose %stored [1, 0] : (!stored) -> !lhs
  %y = graph.grouped_outer %lhs, %rhs, %ends : (!lhs, !rhs, !ends) -> !y
  plan.yield %y : !y
}

// -----

!x = !graph.tensor<[m, 400], f32>

// CHECK-LABEL: llvm.func @one_size
// CHECK:         llvm.call @[[SHARED:product[^(]*]](
// CHECK-LABEL: llvm.func @another_size
// CHECK:         llvm.call @[[SHARED]](
// CHECK-NOT:   llvm.func
plan.kernel @one_size {
^bb0(%x: !x, %w: !graph.tensor<[400, 128], f32>):
  %y = graph.matmul %x, %w : (!x, !graph.tensor<[400, 128], f32>) -> !graph.tensor<[m, 128], f32>
  plan.yield %y : !graph.tensor<[m, 128], f32>
}
plan.kernel @another_size {
^bb0(%x: !x, %w: !graph.tensor<[400, 960], f32>):
  %y = graph.matmul %x, %w : (!x, !graph.tensor<[400, 960], f32>) -> !graph.tensor<[m, 960], f32>
  plan.yield %y : !graph.tensor<[m, 960], f32>
}
