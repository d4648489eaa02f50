#include "runtime/io/shards.h"

#include <algorithm>
#include <set>

#include "ir/base/fail.h"
#include "ir/format/json.h"
#include "runtime/io/file.h"
#include "runtime/io/safetensors.h"

namespace frit::runtime {
namespace {

namespace fs = std::filesystem;

/// The folder's only index or, if it has none, its only safetensors file.
fs::path checkpoint_in(const fs::path& folder) {
  for (const std::string_view ending : {".safetensors.index.json", ".safetensors"}) {
    std::set<fs::path> found;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
      const std::string name = entry->path().filename();
      if (name.ends_with(ending) && !name.starts_with('.')) {
        found.insert(entry->path());
      }
    }
    if (error) {
      fail(Error::Kind::io, "cannot read: {}", error.message());
    }
    if (found.size() > 1) {
      fail(Error::Kind::argument, "the folder holds {} files that end in {}; name one of them",
           found.size(), ending);
    }
    if (!found.empty()) {
      return *found.begin();
    }
  }
  fail(Error::Kind::io, "cannot read: this is a folder that holds no safetensors file");
}

/// The wanted names, by the file that holds them.
using Shards = std::map<std::string, std::set<std::string>>;

Shards shards_in(const ir::Json& index, const Wanted& is_wanted) {
  Shards shards;
  const ir::Json places = index.at("weight_map");
  for (const std::string& name : places.keys()) {
    const ir::Json place = places.at(name);
    const fs::path shard(place.text());
    if (shard.is_absolute() || std::ranges::count(shard, "..") > 0) {
      place.refuse(fmt::format("{} is outside the index's folder", ir::excerpt(place.text())));
    }
    if (is_wanted(name)) {
      shards[place.text()].insert(name);
    }
  }
  return shards;
}

StoredTensors read_shards(const fs::path& index, const Wanted& is_wanted) {
  const std::string text = read_text(index, ir::max_json_bytes);
  Shards shards;
  with_path(index, [&] { shards = shards_in(ir::Json::parse(text), is_wanted); });
  StoredTensors all;
  for (const auto& shard : shards) {
    const fs::path path = index.parent_path() / shard.first;
    const std::set<std::string>& names = shard.second;
    StoredTensors part =
        read_safetensors(path, [&](const std::string& name) { return names.contains(name); });
    for (const std::string& name : names) {
      if (!part.arrays.contains(name) && !part.unreadable.contains(name)) {
        fail(Error::Kind::format, "{}: the index puts {} here, but this shard lacks it",
             path.string(), ir::excerpt(name));
      }
    }
    all.arrays.merge(part.arrays);
    all.unreadable.merge(part.unreadable);
  }
  return all;
}

}  // namespace

StoredTensors read_checkpoint(const fs::path& path, const Wanted& is_wanted) {
  fs::path file = path;
  with_path(path, [&] {
    if (std::error_code missing; fs::is_directory(path, missing)) {
      file = checkpoint_in(path);
    }
  });
  return file.extension() == ".json" ? read_shards(file, is_wanted)
                                     : read_safetensors(file, is_wanted);
}

}  // namespace frit::runtime
