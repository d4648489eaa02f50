// Takes the place of runtime/io/npz.cpp in a static runtime that has no minizip to link.

#include "ir/base/fail.h"
#include "runtime/io/npz.h"

namespace frit::runtime {

StoredTensors read_npz(const std::filesystem::path& path, const Wanted& /*is_wanted*/) {
  fail(Error::Kind::unsupported,
       "{}: this program cannot read .npz files, because its runtime was compiled without the "
       "static minizip and zlib; give it .npy or .safetensors files",
       path.string());
}

}  // namespace frit::runtime
