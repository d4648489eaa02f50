# Copies FILES from SOURCE to STAGE, and writes ID, which defines a hash of them.
cmake_minimum_required(VERSION 3.25)

file(REMOVE_RECURSE ${STAGE}/ir ${STAGE}/runtime)
set(hashes)
foreach(file IN LISTS FILES)
  cmake_path(GET file PARENT_PATH folder)
  file(COPY ${SOURCE}/${file} DESTINATION ${STAGE}/${folder})
  file(SHA256 ${SOURCE}/${file} hash)
  string(APPEND hashes ${hash})
endforeach()

string(SHA256 hash ${hashes})
string(SUBSTRING ${hash} 0 16 hash)
file(WRITE ${ID} "#include <cstdint>

namespace frit::runtime::aot {

std::uint64_t runtime_id() {
  return 0x${hash};
}

}  // namespace frit::runtime::aot
")
