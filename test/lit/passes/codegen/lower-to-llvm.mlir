// RUN: raddle-opt %s --pass-pipeline='builtin.module(raddle-generate-kernels,builtin.module(raddle-lower-to-llvm))' \
// RUN:   | FileCheck %s --implicit-check-not='{{(arith|scf|math|vector)\.[a-z]+ }}'
// RUN: not raddle-opt %s --raddle-generate-kernels=target=z80 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: 'z80' is not an x86-64 or AArch64 processor

!vector = !graph.tensor<[n], f32>

// CHECK:       llvm.func @log1pf(f32) -> f32
// CHECK-LABEL: llvm.func @only_rare_functions_call_libm
// CHECK-NOT:     llvm.call @{{(erf|tanh|exp)f}}
// CHECK:         llvm.call @log1pf
plan.kernel @only_rare_functions_call_libm {
^bb0(%x: !vector):
  %erf = graph.unary erf %x : (!vector) -> !vector
  %tanh = graph.unary tanh %erf : (!vector) -> !vector
  %exp = graph.unary exp %tanh : (!vector) -> !vector
  %out = graph.unary log1p %exp : (!vector) -> !vector
  plan.yield %out : !vector
}
