// A matmul, and the script that tiles and vectorizes it. See docs/transform.md.
func.func @matmul(%a: tensor<64x96xf32>, %b: tensor<96x48xf32>, %c: tensor<64x48xf32>)
    -> tensor<64x48xf32> {
  %product = linalg.matmul ins(%a, %b : tensor<64x96xf32>, tensor<96x48xf32>)
                           outs(%c : tensor<64x48xf32>) -> tensor<64x48xf32>
  return %product : tensor<64x48xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op) {
    %function = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %matmul = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %i, %j, %k = transform.structured.tile_using_for %matmul tile_sizes [4, 16, 1]
        : (!op) -> (!op, !op, !op, !op)
    transform.structured.vectorize %tile {create_named_contraction} : !op
    transform.apply_patterns to %function {
      transform.apply_patterns.tensor.fold_tensor_subset_ops
    } : !op
    // The tile of the result stays in registers along k.
    transform.loop.hoist_loop_invariant_subsets %k : !op
    transform.yield
  }
}
