// CUB's block algorithms over in[count], cut into tiles of kBlock * kItems elements. The last tile
// may be short. Launch one block of kBlock threads for each tile.
#pragma once

#include <cub/cub.cuh>
#include <cuda/std/limits>

namespace kernels {
namespace cub_detail {

// A block's tile, of which each thread holds kItems neighbours.
template <typename Element, int kBlock, int kItems>
struct Tile {
  static constexpr int kSize = kBlock * kItems;
  Element items[kItems];
  int start;
  int length;

  __device__ Tile(const Element* in, int count, Element padding)
      : start(blockIdx.x * kSize), length(min(count - start, kSize)) {
    cub::LoadDirectBlocked(threadIdx.x, in + start, items, length, padding);
  }

  __device__ void store(Element* out) {
    cub::StoreDirectBlocked(threadIdx.x, out + start, items, length);
  }
};

}  // namespace cub_detail

// out[tile] is the sum of the tile.
template <typename Element, int kBlock, int kItems>
__global__ void __launch_bounds__(kBlock) tile_reduce(Element* out, const Element* in, int count) {
  using Reduce = cub::BlockReduce<Element, kBlock>;
  __shared__ typename Reduce::TempStorage storage;
  cub_detail::Tile<Element, kBlock, kItems> tile(in, count, 0);
  const Element sum = Reduce(storage).Sum(tile.items);
  if (threadIdx.x == 0) {
    out[blockIdx.x] = sum;
  }
}

// Each tile of `out` is the inclusive prefix sum of that tile of `in`.
template <typename Element, int kBlock, int kItems>
__global__ void __launch_bounds__(kBlock) tile_scan(Element* out, const Element* in, int count) {
  using Scan = cub::BlockScan<Element, kBlock, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage storage;
  cub_detail::Tile<Element, kBlock, kItems> tile(in, count, 0);
  Scan(storage).InclusiveSum(tile.items, tile.items);
  tile.store(out);
}

// Each tile of `out` is that tile of `in` in ascending order. There must be no NaN.
template <typename Element, int kBlock, int kItems>
__global__ void __launch_bounds__(kBlock) tile_sort(Element* out, const Element* in, int count) {
  using Sort = cub::BlockRadixSort<Element, kBlock, kItems>;
  using Limits = cuda::std::numeric_limits<Element>;
  __shared__ typename Sort::TempStorage storage;
  const Element last = Limits::has_infinity ? Limits::infinity() : Limits::max();
  cub_detail::Tile<Element, kBlock, kItems> tile(in, count, last);
  Sort(storage).Sort(tile.items);
  tile.store(out);
}

}  // namespace kernels
