#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

#ifdef WITH_CUDA
// The linker drops a library of which nothing is used, and libtorch then finds no GPU.
namespace at::cuda { int warp_size(); }
static void keep_the_cuda_library() { [[maybe_unused]] auto *volatile used = &at::cuda::warp_size; }
#else
static void keep_the_cuda_library() {}
#endif

// A tensor over `data` whose storage calls `release(owner)` when its last view is gone.
// If that cannot be made it returns null, and `release` may or may not have been called.
extern "C" at::Tensor *forkless_from_blob(void *data, const int64_t *shape, size_t rank,
                                          int scalar_type, void *owner,
                                          void (*release)(void *)) noexcept {
  keep_the_cuda_library();
  try {
    auto options = at::TensorOptions(static_cast<at::ScalarType>(scalar_type));
    return new at::Tensor(at::for_blob(data, at::IntArrayRef(shape, rank))
                              .context(owner, release)
                              .options(options)
                              .target_device(at::Device(at::kCPU))
                              .make_tensor());
  } catch (...) {
    return nullptr;
  }
}
