# Puts the licences of the libraries that a wheel holds into its metadata. They are taken from
# Debian's packages, so that they are those of the versions that were linked.

set(notices ${SKBUILD_METADATA_DIR}/licenses)

foreach(package IN ITEMS llvm-${LLVM_VERSION_MAJOR}-dev libblas-dev libcli11-dev libdlpack-dev
    libfmt-dev libgomp1 liblapack-dev libminizip-dev libxxhash-dev libzstd-dev nlohmann-json3-dev
    zlib1g-dev)
  string(REGEX REPLACE "-dev$" "" name ${package})
  configure_file(/usr/share/doc/${package}/copyright ${notices}/${name}.txt COPYONLY)
endforeach()
# Those files refer to these texts.
foreach(licence IN ITEMS Apache-2.0 CC0-1.0 GPL-2 GPL-3)
  configure_file(/usr/share/common-licenses/${licence} ${notices}/common-licenses/${licence} COPYONLY)
endforeach()

file(GLOB nanobind_licence ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
configure_file(${nanobind_licence} ${notices}/nanobind.txt COPYONLY)
# nanobind holds a hash map, whose licence is the first comment of its header.
file(READ ${nanobind_ROOT}/../ext/robin_map/include/tsl/robin_map.h header)
string(FIND "${header}" "*/" end)
string(SUBSTRING "${header}" 0 ${end} comment)
file(WRITE ${notices}/robin-map.txt "${comment}*/\n")
