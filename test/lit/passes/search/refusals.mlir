// RUN: not raddle-opt %s --raddle-search-layout=parallel=tp=2 2>&1 | FileCheck %s --check-prefix=TP
// RUN: not raddle-opt %s --raddle-search-layout=devices=2 2>&1 | FileCheck %s --check-prefix=ANY

// TP:  cannot split the model over 2 devices: tp has nothing to split, {{.+}}; change --parallel
// ANY: cannot split the model over 2 devices: pipeline {{.+}} only 1; cp has {{.+}}; tp has {{.+}}; dp has {{.+}}; use one device

func.func @main(%x: !graph.tensor<[8], f32>) -> !graph.tensor<[8], f32> {
  %0 = graph.softmax %x : (!graph.tensor<[8], f32>) -> !graph.tensor<[8], f32>
  return %0 : !graph.tensor<[8], f32>
}
