// RUN: raddle-opt %s --raddle-simplify | FileCheck %s

!f = !graph.tensor<[s], f32>
!h = !graph.tensor<[s], bf16>
!i = !graph.tensor<[s], i8>
!u = !graph.tensor<[s], ui8>
!truth = !graph.tensor<[s], i1>

// CHECK-LABEL: @floats_round_in_their_own_type
// CHECK-NEXT:    graph.splat(2.560000e+02 : bf16)
// CHECK-NEXT:    return
func.func @floats_round_in_their_own_type() -> !h {
  %big = graph.splat(256.0 : bf16) : !h
  %one = graph.splat(1.0 : bf16) : !h
  %0 = graph.binary add %big, %one : (!h, !h) -> !h
  return %0 : !h
}

// CHECK-LABEL: @integers_wrap_and_keep_their_sign
// CHECK-DAG:     %[[SIGNED:.+]] = graph.splat(-56 : i8)
// CHECK-DAG:     %[[REAL:.+]] = graph.splat(2.000000e+02 : f32)
// CHECK:         return %[[SIGNED]], %[[REAL]]
func.func @integers_wrap_and_keep_their_sign() -> (!i, !f) {
  %hundred = graph.splat(100 : i8) : !i
  %signed = graph.binary add %hundred, %hundred : (!i, !i) -> !i
  %unsigned = graph.cast %signed : (!i) -> !u
  %real = graph.cast %unsigned : (!u) -> !f
  return %signed, %real : !i, !f
}

// CHECK-LABEL: @nan_is_unordered
// CHECK-DAG:     %[[NE:.+]] = graph.splat(true)
// CHECK-DAG:     %[[LE:.+]] = graph.splat(false)
// CHECK:         return %[[NE]], %[[LE]]
func.func @nan_is_unordered() -> (!truth, !truth) {
  %nan = graph.splat(0x7FC00000 : f32) : !f
  %ne = graph.compare ne %nan, %nan : (!f, !f) -> !truth
  %le = graph.compare le %nan, %nan : (!f, !f) -> !truth
  return %ne, %le : !truth, !truth
}

// CHECK-LABEL: @faults_and_approximations_wait_for_run_time
// CHECK:         graph.binary div
// CHECK:         graph.unary exp
// CHECK:         graph.cast
func.func @faults_and_approximations_wait_for_run_time() -> (!i, !f, !i) {
  %zero = graph.splat(0 : i8) : !i
  %large = graph.splat(300.0 : f32) : !f
  %0 = graph.binary div %zero, %zero : (!i, !i) -> !i
  %1 = graph.unary exp %large : (!f) -> !f
  %2 = graph.cast %large : (!f) -> !i
  return %0, %1, %2 : !i, !f, !i
}

!wide = !graph.tensor<[2, 3], f32>
!tall = !graph.tensor<[3, 2], f32>
!ends = !graph.tensor<[2, 2], f32>
!both = !graph.tensor<[2, 5], f32>

// CHECK-LABEL: @small_constants_fold
// CHECK-NEXT:    graph.constant(dense<{{\[}}[9.000000e+00, 3.600000e+01, 1.000000e+00, 2.000000e+00, 3.000000e+00], [1.000000e+00, 1.600000e+01, 4.000000e+00, 5.000000e+00, 6.000000e+00]]>
// CHECK-NEXT:    return
func.func @small_constants_fold() -> !both {
  %c = graph.constant(dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>) : !wide
  %0 = graph.transpose %c [1, 0] : (!wide) -> !tall
  %1 = graph.slice %0 dim 0 from <2> step -2 : (!tall) -> !ends
  %2 = graph.binary mul %1, %1 : (!ends, !ends) -> !ends
  %3 = graph.concat %2, %c dim 1 : (!ends, !wide) -> !both
  return %3 : !both
}

// CHECK-LABEL: @views_of_splats_are_splats
// CHECK-NEXT:    graph.splat(2.000000e+00 : f32) : !graph.tensor<[3, 2], f32>
// CHECK-NEXT:    return
func.func @views_of_splats_are_splats() -> !tall {
  %c = graph.splat(2.0 : f32) : !wide
  %0 = graph.transpose %c [1, 0] : (!wide) -> !tall
  return %0 : !tall
}

// CHECK-LABEL: @weights_never_fold
// CHECK-NEXT:    graph.weight
// CHECK-NEXT:    graph.unary neg
func.func @weights_never_fold() -> !wide {
  %w = graph.weight "w" in "model.bin" at 0 strides [3, 1] : !wide
  %0 = graph.unary neg %w : (!wide) -> !wide
  return %0 : !wide
}
