!rows = !graph.tensor<[s, 2], f32>
!matrix = !graph.tensor<[2, 2], f32>

func.func @main(%x: !rows {graph.name = "x"}) -> (!rows {graph.name = "y"}) {
  %w = graph.constant(dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>) : !matrix
  %y = graph.matmul %x, %w : (!rows, !matrix) -> !rows loc("project")
  return %y : !rows
}
