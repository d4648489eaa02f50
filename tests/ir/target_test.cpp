#include "ir/base/target.h"

#include <doctest/doctest.h>
#include <frit/error.h>

namespace frit::ir {

TEST_CASE("a target parses back from its text") {
  for (const char* text :
       {"x86_64,avx2,avx512,avx512_bf16,vector_bits=512,l1_kib=48,l2_kib=1024,llc_kib=32768",
        "aarch64,vector_bits=128,l1_kib=64,l2_kib=1024,llc_kib=8192",
        "hip,vector_bits=128,warp_lanes=64"}) {
    CHECK_EQ(to_string(parse_target(text)), text);
  }
}

TEST_CASE("a target can be the host's, with changes") {
  const Target host = parse_target("x86_64,avx2,avx_vnni,l2_kib=2048");
  CHECK(parse_target("host", host) == host);
  CHECK(parse_target("host,-avx_vnni,avx512", host) ==
        parse_target("x86_64,avx2,avx512,l2_kib=2048"));
}

TEST_CASE("a bad target is refused with the word that is wrong") {
  using doctest::Contains;
  CHECK_THROWS_WITH_AS(parse_target("sparc"), Contains("'sparc'"), Error);
  CHECK_THROWS_WITH_AS(parse_target("x86_64,mmx"), Contains("'mmx'"), Error);
  CHECK_THROWS_WITH_AS(parse_target("x86_64,vector_bits=96"), Contains("96"), Error);
  CHECK_THROWS_WITH_AS(parse_target("x86_64,l2_kib=big"), Contains("'big'"), Error);
}

}  // namespace frit::ir
