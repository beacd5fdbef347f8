#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

// A tensor over `data` whose storage calls `release(owner)` when its last view is gone.
// If that cannot be made it returns null, and `release` may or may not have been called.
extern "C" at::Tensor *forkless_from_blob(void *data, const int64_t *shape, size_t rank,
                                          int scalar_type, void *owner,
                                          void (*release)(void *)) noexcept {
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
