// YAML as a bounded tree with line numbers, its aliases resolved and its `<<` keys merged.
// yaml-cpp's own tree is of no use here: it takes duplicate keys and cycles, and does not merge.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"

namespace bulkhead::config {

struct Node {
  enum class Kind : unsigned char { null, scalar, list, map };

  struct Child {
    std::string key;  // Empty in a list.
    int line = 0;
    std::shared_ptr<const Node> node;  // An alias shares its anchor's.
  };

  Kind kind = Kind::null;
  std::string scalar;  // As written: the key decides what it means, so `010` and `no` hold no surprise.
  std::vector<Child> children;
};

struct Document {
  std::shared_ptr<const Node> root = std::make_shared<Node>();
  std::set<std::string> anchor_homes;  // The top-level keys that hold an anchor which some alias uses.
};

Result<Document> read_yaml(std::string_view bytes, const std::string& file);

}  // namespace bulkhead::config
