// RUN: raddle-opt %s --raddle-search-layout=parallel=pp=2,microbatches=1 | FileCheck %s --check-prefixes=MARKS,TWO
// RUN: raddle-opt %s --raddle-search-layout=parallel=pp=3,microbatches=1 | FileCheck %s --check-prefixes=MARKS,THREE
// RUN: raddle-opt %s --raddle-search-layout=parallel=dp=2 | FileCheck %s --check-prefix=NONE
// RUN: not raddle-opt %s --raddle-search-layout=parallel=pp=2,interleave=2 2>&1 | FileCheck %s --check-prefix=FOUR
// RUN: not raddle-opt %s --raddle-search-layout=parallel=interleave=2 2>&1 | FileCheck %s --check-prefix=ALONE
// RUN: not raddle-opt %s --raddle-search-layout=parallel=zero=1 2>&1 | FileCheck %s --check-prefix=ZERO

// Nothing is cut within the residual block, where two values are live. The head
// is half of the work.
// MARKS:       graph.matmul
// MARKS-NEXT:  graph.activation
// TWO-NEXT:    plan.layer{{$}}
// THREE-NEXT:  plan.layer startsChunk
// MARKS-NOT:   plan.layer
// MARKS:       graph.binary add
// MARKS-NEXT:  plan.layer startsChunk
// MARKS-NOT:   plan.layer

// NONE-NOT: plan.layer
// FOUR:     pipeline parallelism needs pp x interleave chunks, and the model can be cut into only 3
// ALONE:    interleave needs a pipeline
// ZERO:     zero applies only to --mode train

!x = !graph.tensor<[64, 256], f32>
!y = !graph.tensor<[64, 768], f32>
!square = !graph.tensor<[256, 256], f32>
!head = !graph.tensor<[256, 768], f32>

func.func @main(%x: !x) -> !y {
  %first = graph.weight "first" in "f" at 0 strides [256, 1] : !square
  %0 = graph.matmul %x, %first : (!x, !square) -> !x
  %1 = graph.activation gelu %0 : (!x) -> !x
  %up = graph.weight "up" in "f" at 0 strides [256, 1] : !square
  %2 = graph.matmul %1, %up : (!x, !square) -> !x
  %down = graph.weight "down" in "f" at 0 strides [256, 1] : !square
  %3 = graph.matmul %2, %down : (!x, !square) -> !x
  %4 = graph.binary add %3, %1 : (!x, !x) -> !x
  %head = graph.weight "head" in "f" at 0 strides [768, 1] : !head
  %5 = graph.matmul %4, %head : (!x, !head) -> !y
  return %5 : !y
}
