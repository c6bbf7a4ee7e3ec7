// The CUTLASS peer: a bf16 GEMM from the sm_90 collective builders. cutlass.py
// sets TILE_M, TILE_N, CLUSTER, PINGPONG and B_IS_TRANSPOSED.

#include "cutlass/cutlass.h"

#include "cutlass/epilogue/collective/collective_builder.hpp"
#include "cutlass/gemm/collective/collective_builder.hpp"
#include "cutlass/gemm/device/gemm_universal_adapter.h"
#include "cutlass/gemm/kernel/gemm_universal.hpp"

namespace gm = cutlass::gemm;
namespace ep = cutlass::epilogue;
using cute::Int;

using Element = cutlass::bfloat16_t;
using Rows = cutlass::layout::RowMajor;
using LayoutB =
    std::conditional_t<B_IS_TRANSPOSED, cutlass::layout::ColumnMajor, Rows>;
using Tile = cute::Shape<Int<TILE_M>, Int<TILE_N>, Int<64>>;
using Cluster = cute::Shape<Int<CLUSTER>, Int<1>, Int<1>>;
using Arch = cutlass::arch::Sm90;
using TensorOp = cutlass::arch::OpClassTensorOp;
constexpr int alignment = 8;

using Epilogue = ep::collective::CollectiveBuilder<
    Arch, TensorOp, Tile, Cluster, ep::collective::EpilogueTileAuto, float,
    float, void, Rows, alignment, Element, Rows, alignment,
    std::conditional_t<PINGPONG, ep::TmaWarpSpecialized,
                       ep::TmaWarpSpecializedCooperative>>::CollectiveOp;
using Mainloop = gm::collective::CollectiveBuilder<
    Arch, TensorOp, Element, Rows, alignment, Element, LayoutB, alignment,
    float, Tile, Cluster,
    gm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>,
    std::conditional_t<PINGPONG, gm::KernelTmaWarpSpecializedPingpong,
                       gm::KernelTmaWarpSpecializedCooperative>>::CollectiveOp;
using Kernel =
    gm::kernel::GemmUniversal<cute::Shape<int, int, int>, Mainloop, Epilogue>;
using Gemm = gm::device::GemmUniversalAdapter<Kernel>;

// Returns a cutlass::Status.
extern "C" __attribute__((visibility("default"))) int
gemm(cudaStream_t stream, const Element *a, const Element *b, Element *c, int m,
     int n, int k) {
  Kernel::StrideA strideA{k, {}, 0};
#if B_IS_TRANSPOSED
  Kernel::StrideB strideB{k, {}, 0};
#else
  Kernel::StrideB strideB{{}, n, 0};
#endif
  Kernel::StrideD strideC{n, {}, 0};
  Gemm::Arguments arguments{gm::GemmUniversalMode::kGemm,
                            {m, n, k},
                            {a, strideA, b, strideB},
                            {{1.0f, 0.0f}, nullptr, strideC, c, strideC}};
  arguments.hw_info.sm_count =
      cutlass::KernelHardwareInfo::query_device_multiprocessor_count();
  arguments.scheduler.max_swizzle_size = 8;
  cutlass::Status status = Gemm::can_implement(arguments);
  if (status == cutlass::Status::kSuccess)
    status = Gemm().run(arguments, nullptr, stream);
  return static_cast<int>(status);
}
