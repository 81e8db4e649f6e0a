// RUN: raddle-translate %s --emit import | raddle-opt | FileCheck %s --check-prefix=GRAPH
// RUN: raddle-translate %s --emit schedule | raddle-opt | FileCheck %s

!row = !graph.tensor<[n], f32>
!flag = !graph.tensor<[], i1>

func.func private @negate(%x: !row) -> !row {
  %y = graph.unary neg %x : (!row) -> !row
  return %y : !row
}

func.func private @step(%x: !row) -> (!row, !row) {
  %y = graph.libm atan %x : (!row) -> !row
  return %y, %x : !row, !row
}

func.func private @same(%x: !row) -> !row {
  return %x : !row
}

// GRAPH: graph.if %{{.*}} then @negate else @same
// GRAPH: graph.loop @step(%{{.*}}) carries 1 count <4>
// GRAPH: graph.bind <k> to

// What is sized by `k` lies in memory that is placed after the bind.
// CHECK-LABEL: func.func @main
// CHECK: %[[LATE:[0-9]+]] = plan.allocate {{.*}}segment = 1
// CHECK: plan.branch @negate else @same
// CHECK: plan.iterate @step
// CHECK: graph.bind <k> to
// CHECK-NEXT: plan.run {{.*}} -> (%[[LATE]])
func.func @main(%x: !row, %c: !flag, %k: !graph.tensor<[], i64>)
    -> (!graph.tensor<[4, n], f32>, !graph.tensor<[k], i64>) {
  %a = graph.if %c then @negate else @same(%x) : (!flag, !row) -> !row
  %last, %all = graph.loop @step(%a) carries 1 count <4> : (!row) -> (!row, !graph.tensor<[4, n], f32>)
  graph.bind <k> to %k : !graph.tensor<[], i64>
  %i = graph.iota : !graph.tensor<[k], i64>
  %s = graph.cumsum %i : (!graph.tensor<[k], i64>) -> !graph.tensor<[k], i64>
  %t = graph.cumsum %s : (!graph.tensor<[k], i64>) -> !graph.tensor<[k], i64>
  return %all, %t : !graph.tensor<[4, n], f32>, !graph.tensor<[k], i64>
}
