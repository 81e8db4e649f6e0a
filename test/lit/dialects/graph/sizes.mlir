// RUN: raddle-opt %s --mlir-print-local-scope | raddle-opt --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @polynomials_have_one_form
// CHECK-SAME:  [a*a - b*b, 2*s + 3, 0, -s + 5]
func.func private @polynomials_have_one_form(
    !graph.tensor<[(a + b)*(a - b), 1 + s + 2 + s, s - s, 5 - s], f32>)

// CHECK-LABEL: @divisions_cancel
// CHECK-SAME:  [b, 2*s + 1, s/8, t + 1, (s + 1)/2 - 1, s]
func.func private @divisions_cancel(
    !graph.tensor<[b*s/s, (8*s + 5)/4, s/2/4, (s*t + s + t + 1)/(s + 1), (s - 1)/2,
                   s/4*4 + (s - s/4*4)], f32>)

// CHECK-LABEL: @bounded_symbols_drop_out_of_divisions
// CHECK-SAME:  [h, index(i, b), p/4, index(d, 65)/64]
func.func private @bounded_symbols_drop_out_of_divisions(
    !graph.tensor<[(64*h + index(d, 64))/64, (index(i, b)*s + index(j, s))/s,
                   (16*p + index(l, 16))/64, index(d, 65)/64], f32>)

// CHECK-LABEL: @extrema_are_settled_only_by_proof
// CHECK-SAME:  [s, s/2, min(s, 512), max(s - 1, 0), min(s, 512), 7]
func.func private @extrema_are_settled_only_by_proof(
    !graph.tensor<[min(s, s + t), min(s/2, s), min(512, s), max(s - 1, 0),
                   min(min(s, 512), 600), max(7, s - s/8*8)], f32>)

// CHECK-LABEL: @shardings_round_trip
// CHECK-SAME:  !graph.tensor<[b{dp}, s, 576{tp:9}], bf16, partial{cp}, partial_max{ep}>
func.func private @shardings_round_trip(
    !graph.tensor<[b{dp}, s, 576{tp:9}], bf16, partial{cp}, partial_max{ep}>)
