#pragma once

#include <memory>

#include "runtime/gpu/libraries/entry.h"
#include "runtime/gpu/libraries/work.h"

namespace frit::runtime::gpu {

/// One of a vendor's libraries, ready for work on the device that was current when it was made.
class Library {
 public:
  Library() = default;
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  virtual ~Library() = default;

  virtual Answer run(const Work& work) = 0;
};

// Each of these raises if the library is missing.
std::unique_ptr<Library> open_cudnn();
std::unique_ptr<Library> open_miopen();
std::unique_ptr<Library> open_solver(const Platform& platform);
std::unique_ptr<Library> open_fft(const Platform& platform);

class Blas;

/// The libraries of one GPU, each loaded on first use. One thread at a time may call them, with the
/// device current. Their handles are never destroyed: at exit, the driver may be gone first.
class Libraries {
 public:
  explicit Libraries(Platform platform);
  ~Libraries();
  Libraries(const Libraries&) = delete;
  Libraries& operator=(const Libraries&) = delete;

  /// False if BLAS declines a mixed matmul.
  bool multiply(const Gemm& gemm, Stream stream);
  /// Declines attention and convolution if their library is missing. Other work then raises.
  Answer run(const Work& work);

 private:
  Blas& blas();
  /// cuDNN or MIOpen, or null if that library is missing.
  Library* for_networks();

  Platform platform_;
  std::unique_ptr<Blas> blas_;
  std::optional<std::unique_ptr<Library>> for_networks_;
  std::unique_ptr<Library> solver_;
  std::unique_ptr<Library> fft_;
};

}  // namespace frit::runtime::gpu
