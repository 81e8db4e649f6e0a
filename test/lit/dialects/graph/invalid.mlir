// RUN: raddle-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{the extent 10 is not 4 equal units}}
func.func private @units_must_divide(!graph.tensor<[10{tp:4}], f32>)

// -----

// expected-error @+1 {{the mesh axis "tp" is used twice}}
func.func private @axis_is_used_once(!graph.tensor<[10{tp}], f32, partial{tp}>)

// -----

// expected-error @+1 {{a size overflows 64 bits}}
func.func private @overflow(!graph.tensor<[4611686018427387904*4], f32>)

// -----

!lhs = !graph.tensor<[m, 3], f32>
!rhs = !graph.tensor<[4, n], f32>
func.func @contracted_sizes_must_agree(%a: !lhs, %b: !rhs) {
  // expected-error @+2 {{the shapes [m, 3], [4, n] do not fit}}
  // expected-error @+1 {{failed to infer returned types}}
  %c = graph.matmul %a, %b : (!lhs, !rhs) -> !graph.tensor<[m, n], f32>
  return
}

// -----

func.func @only_units_broadcast(%x: !graph.tensor<[2], f32>) {
  // expected-error @+1 {{has [2] where its signature gives [1]}}
  %y = graph.broadcast %x : (!graph.tensor<[2], f32>) -> !graph.tensor<[4], f32>
  return
}

// -----

func.func @reshape_keeps_the_count(%x: !graph.tensor<[s, 4], f32>) {
  // expected-error @+1 {{changes the number of elements}}
  %y = graph.reshape %x : (!graph.tensor<[s, 4], f32>) -> !graph.tensor<[2*s], f32>
  return
}

// -----

func.func @slice_stays_in_bounds(%x: !graph.tensor<[4], f32>) {
  // expected-error @+1 {{reaches element 4 of 4}}
  %y = graph.slice %x dim 0 from <2> step 2 : (!graph.tensor<[4], f32>) -> !graph.tensor<[2], f32>
  return
}

// -----

!ints = !graph.tensor<[4], i64>
func.func @exp_needs_floats(%x: !ints) {
  // expected-error @+1 {{exp is not defined on 'i64'}}
  %y = graph.unary exp %x : (!ints) -> !ints
  return
}
