#pragma once

#include <cuda_fp16.h>

#include <cute/tensor.hpp>

namespace kernels {

// out[cols, rows] is the transpose of in[rows, cols], both row-major. A tile goes through shared
// memory so that reads and writes are both coalesced. Launch ceil(rows / kTileRows) by
// ceil(cols / kTileCols) blocks of kBlock threads.
template <typename Element, int kTileRows, int kTileCols, int kBlock>
__global__ void __launch_bounds__(kBlock)
    cute_transpose(Element* out, const Element* in, int rows, int cols) {
  using namespace cute;
  using TileShape = Shape<Int<kTileRows>, Int<kTileCols>>;
  // Padding each row by one bank spreads a column over all of them.
  constexpr int kPitch = kTileCols + ceil_div(4, static_cast<int>(sizeof(Element)));
  using SharedLayout = Layout<TileShape, Stride<Int<kPitch>, _1>>;
  __shared__ Element storage[cosize_v<SharedLayout>];

  // Both matrices are indexed as `in` is, which makes the transposition a copy between layouts.
  const auto shape = make_shape(rows, cols);
  const auto tile_of = [](const auto& matrix) {
    return local_tile(matrix, TileShape{}, make_coord(blockIdx.x, blockIdx.y));
  };
  const auto source =
      tile_of(make_tensor(make_gmem_ptr(in), shape, make_stride(int64_t{cols}, _1{})));
  const auto target =
      tile_of(make_tensor(make_gmem_ptr(out), shape, make_stride(_1{}, int64_t{rows})));
  const auto coordinates = tile_of(make_identity_tensor(shape));
  const auto staged = make_tensor(make_smem_ptr(storage), SharedLayout{});

  const auto copy_tile = [&](auto threads, const auto& from, const auto& to) {
    const auto mine_from = local_partition(from, threads, threadIdx.x);
    auto mine_to = local_partition(to, threads, threadIdx.x);
    const auto mine = local_partition(coordinates, threads, threadIdx.x);
    CUTE_UNROLL
    for (int i = 0; i < size(mine); ++i) {
      if (elem_less(mine(i), shape)) {
        mine_to(i) = mine_from(i);
      }
    }
  };
  copy_tile(make_layout(Shape<Int<kBlock / 32>, _32>{}, LayoutRight{}), source, staged);
  __syncthreads();
  copy_tile(make_layout(Shape<_32, Int<kBlock / 32>>{}, LayoutLeft{}), staged, target);
}

}  // namespace kernels
