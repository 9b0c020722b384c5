sdy.mesh @mesh = <["x"=1]>
func.func private @twice(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
func.func @elementwise(%x: tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}, %d: tensor<?xf32>, %i: tensor<4xui32>, %p: tensor<i1>, %s: tensor<f32>) {
  %0 = stablehlo.add %x, %d : (tensor<4xf32>, tensor<?xf32>) -> tensor<4xf32>
  %1 = stablehlo.exponential %x {result_accuracy = #stablehlo.result_accuracy<atol = 1.0e-5, ulps = 2, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : tensor<4xf32>
  %2 = stablehlo.complex %x, %x : tensor<4xcomplex<f32>>
  %3 = stablehlo.abs %2 : (tensor<4xcomplex<f32>>) -> tensor<4xf32>
  %4 = stablehlo.compare LT, %x, %x, TOTALORDER : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  %5 = stablehlo.compare EQ, %i, %i : (tensor<4xui32>, tensor<4xui32>) -> tensor<4xi1>
  %6 = stablehlo.select %p, %x, %x : tensor<i1>, tensor<4xf32>
  %7 = stablehlo.select %4, %x, %d : (tensor<4xi1>, tensor<4xf32>, tensor<?xf32>) -> tensor<4xf32>
  %8 = stablehlo.clamp %s, %x, %s : (tensor<f32>, tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %9 = stablehlo.convert %x : tensor<4xf32>
  %10 = stablehlo.bitcast_convert %i : (tensor<4xui32>) -> tensor<4x4xi8>
  %11 = stablehlo.reduce_precision %x, format = e5m10 : tensor<4xf32>
  %12 = stablehlo.is_finite %x : (tensor<4xf32>) -> tensor<4xi1>
  %13 = stablehlo.constant {note} dense<[1, 2]> : tensor<2xui8>
  %14 = chlo.erf %x : tensor<4xf32> -> tensor<4xf32>
  %15 = chlo.zeta %x, %x : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
  %16 = chlo.broadcast_add %x, %s {broadcast_dimensions = array<i64>} : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %17 = chlo.broadcast_compare %x, %s {comparison_direction = #chlo<comparison_direction GT>} : (tensor<4xf32>, tensor<f32>) -> tensor<4xi1>
  %18 = chlo.broadcast_select %p, %x, %s : (tensor<i1>, tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %19 = chlo.constant dense<1.0> : tensor<f32>
  %20 = "chlo.constant_like"(%d) <{value = 2.0 : f32}> : (tensor<?xf32>) -> tensor<?xf32>
  %21:2 = chlo.top_k(%x, k = 2) : tensor<4xf32> -> (tensor<2xf32>, tensor<2xi32>)
  %22 = chlo.is_inf %x : tensor<4xf32> -> tensor<4xi1>
  %23 = "chlo.mulhi"(%i, %i) : (tensor<4xui32>, tensor<4xui32>) -> tensor<4xui32>
  %24 = sdy.sharding_constraint %x <@mesh, [{"x", ?}]> : tensor<4xf32>
  %25 = sdy.reshard %x <@mesh, [{}]> : tensor<4xf32>
  sdy.sharding_group %x group_id=1 : tensor<4xf32>
  %26 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[<@mesh, [{"x"}]>] manual_axes={"x"} (%y: tensor<4xf32>) {
    sdy.return %y : tensor<4xf32>
  } : (tensor<4xf32>) -> tensor<4xf32>
  %27 = stablehlo.negate %x {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{}]>]>} : tensor<4xf32>
  return
}
func.func @shapes(%x: tensor<4x6xf32>, %s: tensor<f32>, %n: tensor<i32>, %two: tensor<2xi32>) {
  %0 = stablehlo.iota dim = 0 : tensor<4xi32>
  %1 = stablehlo.dynamic_iota %two, dim = 1 : (tensor<2xi32>) -> tensor<?x?xi32>
  %2 = stablehlo.broadcast %x, sizes = [2] : (tensor<4x6xf32>) -> tensor<2x4x6xf32>
  %3 = stablehlo.broadcast_in_dim %x, dims = [2, 0] : (tensor<4x6xf32>) -> tensor<6x2x4xf32>
  %4 = stablehlo.dynamic_broadcast_in_dim %s, %two, dims = [] : (tensor<f32>, tensor<2xi32>) -> tensor<?x?xf32>
  %5 = stablehlo.reshape %x : (tensor<4x6xf32>) -> tensor<24xf32>
  %6 = stablehlo.dynamic_reshape %x, %two : (tensor<4x6xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  %7 = stablehlo.transpose %x, dims = [1, 0] : (tensor<4x6xf32>) -> tensor<6x4xf32>
  %8 = stablehlo.reverse %x, dims = [1] : tensor<4x6xf32>
  %9 = stablehlo.slice %x [1:3, 0:6:2] : (tensor<4x6xf32>) -> tensor<2x3xf32>
  %10 = stablehlo.dynamic_slice %x, %n, %n, sizes = [1, 2] : (tensor<4x6xf32>, tensor<i32>, tensor<i32>) -> tensor<1x2xf32>
  %11 = stablehlo.real_dynamic_slice %x, %two, %two, %two : (tensor<4x6xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<?x?xf32>
  %12 = stablehlo.dynamic_update_slice %x, %10, %n, %n : (tensor<4x6xf32>, tensor<1x2xf32>, tensor<i32>, tensor<i32>) -> tensor<4x6xf32>
  %13 = stablehlo.concatenate %x, %x, dim = 0 : (tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<8x6xf32>
  %14 = stablehlo.pad %x, %s, low = [1, -1], high = [0, 0], interior = [1, 0] : (tensor<4x6xf32>, tensor<f32>) -> tensor<8x5xf32>
  %15 = stablehlo.dynamic_pad %x, %s, %two, %two, %two : (tensor<4x6xf32>, tensor<f32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<?x?xf32>
  %16 = stablehlo.get_dimension_size %x, dim = 1 : (tensor<4x6xf32>) -> tensor<i32>
  %17 = stablehlo.set_dimension_size %x, %n, dim = 1 : (tensor<4x6xf32>, tensor<i32>) -> tensor<4x?xf32, #stablehlo.bounds<?, 6>>
  %18 = stablehlo.slice %s [] : (tensor<f32>) -> tensor<f32>
  %19 = "stablehlo.gather"(%x, %two) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 6>}> : (tensor<4x6xf32>, tensor<2xi32>) -> tensor<2x6xf32>
  %20 = "stablehlo.scatter"(%x, %two, %19) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = false}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %b : tensor<f32>
  }) : (tensor<4x6xf32>, tensor<2xi32>, tensor<2x6xf32>) -> tensor<4x6xf32>
  %21 = "stablehlo.torch_index_select"(%x, %two) <{dim = 0 : i64, batch_dims = 0 : i64}> : (tensor<4x6xf32>, tensor<2xi32>) -> tensor<2x6xf32>
  return
}
func.func @products(%x: tensor<2x4x4xf32>, %m: tensor<4x4xf32>, %v: tensor<4xf32>, %state: tensor<2xui64>, %pads: tensor<1x2xi32>) {
  %0 = stablehlo.dot_general %x, %x, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [DEFAULT, HIGHEST] : (tensor<2x4x4xf32>, tensor<2x4x4xf32>) -> tensor<2x4x4xf32>
  %1 = stablehlo.dot_general %v, %v, contracting_dims = [] x [], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false> : (tensor<4xf32>, tensor<4xf32>) -> tensor<4x4xf32>
  %2 = stablehlo.dot %m, %v, precision = [HIGH, HIGH] : (tensor<4x4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %3 = stablehlo.einsum %m, %v, config = "ab,b->a" : (tensor<4x4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %4 = stablehlo.unary_einsum %m, config = "ab->a" : (tensor<4x4xf32>) -> tensor<4xf32>
  %5 = stablehlo.convolution(%x, %x) dim_numbers = [b, 0, f]x[0, i, o]->[b, f, 0], window = {stride = [2], pad = [[1, 1]], lhs_dilate = [1], rhs_dilate = [2], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]} : (tensor<2x4x4xf32>, tensor<2x4x4xf32>) -> tensor<2x4x2xf32>
  %6 = "stablehlo.dynamic_conv"(%x, %x, %pads) <{dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, batch_group_count = 1 : i64, feature_group_count = 1 : i64}> : (tensor<2x4x4xf32>, tensor<2x4x4xf32>, tensor<1x2xi32>) -> tensor<2x?x4xf32>
  %7 = stablehlo.fft %m, type = RFFT, length = [4] : (tensor<4x4xf32>) -> tensor<4x3xcomplex<f32>>
  %8 = stablehlo.cholesky %m, lower = true : tensor<4x4xf32>
  %9 = stablehlo.cholesky %m : tensor<4x4xf32>
  %10 = "stablehlo.triangular_solve"(%m, %m) <{left_side = true, lower = true, unit_diagonal = false, transpose_a = #stablehlo<transpose ADJOINT>}> : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %11:2 = stablehlo.rng_bit_generator %state, algorithm = THREE_FRY : (tensor<2xui64>) -> (tensor<2xui64>, tensor<4xui32>)
  %12:3 = "stablehlo.batch_norm_training"(%m, %v, %v) <{epsilon = 1.0e-3 : f32, feature_index = 1 : i64}> : (tensor<4x4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<4x4xf32>, tensor<4xf32>, tensor<4xf32>)
  %13:3 = "stablehlo.batch_norm_grad"(%m, %v, %v, %v, %m) <{epsilon = 1.0e-3 : f32, feature_index = 1 : i64}> : (tensor<4x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4xf32>, tensor<4xf32>)
  return
}
func.func @regions(%x: tensor<4xf32>, %i: tensor<4xi32>, %s: tensor<f32>, %n: tensor<i32>, %p: tensor<i1>, %shape: tensor<1xi64>) {
  %0 = stablehlo.reduce(%x init: %s) applies stablehlo.add across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  %1:2 = stablehlo.reduce(%x init: %s), (%i init: %n) across dimensions = [0] {note} : (tensor<4xf32>, tensor<4xi32>, tensor<f32>, tensor<i32>) -> (tensor<f32>, tensor<i32>)
   reducer(%a: tensor<f32>, %b: tensor<f32>) (%c: tensor<i32>, %d: tensor<i32>) {
    stablehlo.return %a, %d : tensor<f32>, tensor<i32>
  }
  %2:2 = stablehlo.while(%a = %p, %b = %x) : tensor<i1>, tensor<4xf32> attributes {note}
  cond {
    stablehlo.return %a : tensor<i1>
  } do {
    stablehlo.return %a, %b : tensor<i1>, tensor<4xf32>
  }
  stablehlo.while() cond {
    stablehlo.return %p : tensor<i1>
  } do {
    stablehlo.return
  }
  %3 = "stablehlo.case"(%n) ({
    stablehlo.return %x : tensor<4xf32>
  }) : (tensor<i32>) -> tensor<4xf32>
  %4 = stablehlo.tuple %x, %n : tuple<tensor<4xf32>, tensor<i32>>
  %5 = stablehlo.get_tuple_element %4[1] : (tuple<tensor<4xf32>, tensor<i32>>) -> tensor<i32>
  %6:2 = stablehlo.optimization_barrier %x, %n : tensor<4xf32>, tensor<i32>
  stablehlo.optimization_barrier()
  %7 = stablehlo.create_token : !stablehlo.token
  %8 = stablehlo.after_all %7, %7 : !stablehlo.token
  %9 = stablehlo.composite "my.twice" %x {composite_attributes = {a = 1}, decomposition = @twice, version = 1 : i32} : (tensor<4xf32>) -> tensor<4xf32>
  %10 = stablehlo.custom_call @Sharding(%x) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<4xf32>) -> tensor<4xf32>
  %11 = stablehlo.custom_call @other(%x) {api_version = 4 : i32, backend_config = {a = 1}, output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [], operand_index = 0, operand_tuple_indices = []>]} : (tensor<4xf32>) -> tensor<4xf32>
  %12 = stablehlo.partition_id : tensor<ui32>
  %13 = stablehlo.rng %s, %s, %shape, distribution = NORMAL : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<?xf32>
  %14 = "stablehlo.all_gather"(%x) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>, replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>, use_global_device_ids}> : (tensor<4xf32>) -> tensor<8xf32>
  %16:2 = "chlo.scan"(%x, %s) <{dimension = 0 : i64, operandSegmentSizes = array<i32: 1, 1>, resultSegmentSizes = array<i32: 1, 1>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a, %b : tensor<f32>, tensor<f32>
  }) : (tensor<4xf32>, tensor<f32>) -> (tensor<4xf32>, tensor<f32>)
  return
}
