// RUN: raddle-opt %s --raddle-set-precision=type=f16 --cse | FileCheck %s
// RUN: not raddle-opt %s --raddle-set-precision=type=i8 2>&1 | FileCheck %s --check-prefix=REFUSED

// REFUSED: the precision must be f32, bf16 or f16

!square = !graph.tensor<[4, 4], f32>
!column = !graph.tensor<[4, 1], f32>
!mask = !graph.tensor<[4, 4], i1>

// CHECK-LABEL: @activations_narrow_and_ports_do_not
// CHECK:         %[[W:.+]] = graph.weight
// CHECK:         %[[NARROW:.+]] = graph.cast %[[W]] {{.+}}f16>
// CHECK:         %[[PRODUCT:.+]] = graph.matmul %{{.+}}, %[[NARROW]] {{.+}} -> !graph.tensor<[4, 4], f16>
// CHECK:         %[[TANH:.+]] = graph.unary tanh %[[PRODUCT]] {{.+}}f16>
// CHECK:         %[[OUT:.+]] = graph.cast %[[TANH]] {{.+}}f32>
// CHECK:         return %[[OUT]]
func.func @activations_narrow_and_ports_do_not(%x: !square) -> !square {
  %w = graph.weight "w" in "model.bin" at 0 strides [4, 1] : !square
  %product = graph.matmul %x, %w : (!square, !square) -> !square
  %out = graph.unary tanh %product : (!square) -> !square
  return %out : !square
}

// CHECK-LABEL: @sums_of_squares_and_tables_stay_wide
// CHECK:         graph.unary cos {{.+}} -> !graph.tensor<[4, 4], f32>
// CHECK:         graph.matmul {{.+}}f16>
// CHECK:         graph.binary mul {{.+}} -> !graph.tensor<[4, 4], f32>
// CHECK:         graph.reduce sum {{.+}} -> !graph.tensor<[4, 1], f32>
func.func @sums_of_squares_and_tables_stay_wide(%x: !square) -> !column {
  %table = graph.unary cos %x : (!square) -> !square
  %product = graph.matmul %table, %table : (!square, !square) -> !square
  %squares = graph.binary mul %product, %product : (!square, !square) -> !square
  %out = graph.reduce sum %squares [1] : (!square) -> !column
  return %out : !column
}

// CHECK-LABEL: @a_finite_mask_stays_finite
// CHECK:         graph.splat(-6.550400e+04 : f16)
func.func @a_finite_mask_stays_finite(%x: !square, %mask: !mask) -> !square {
  %product = graph.matmul %x, %x : (!square, !square) -> !square
  %lowest = graph.splat(-3.4e38 : f32) : !square
  %out = graph.select %mask, %product, %lowest : (!mask, !square, !square) -> !square
  return %out : !square
}
