#pragma once

#include <string>
#include <vector>

#include "common/protocol/views.hpp"

namespace bulkhead::client {

// Columns as wide as their widest cell. Every cell is made printable.
class Table {
 public:
  explicit Table(std::string indent = "") : indent_(std::move(indent)) {}

  void add(std::vector<std::string> cells);
  [[nodiscard]] std::size_t rows() const { return rows_.size(); }

  // Empties it. The columns never get narrower, so a long listing can be printed in parts.
  std::string take();

 private:
  std::string indent_;
  std::vector<std::size_t> widths_;
  std::vector<std::vector<std::string>> rows_;
};

// Indented, under a heading; empty if there are none.
std::string holders_table(const std::vector<api::Holder>& holders);

// "1 starting, 2 idle, 1 busy".
std::string count_workers(const std::vector<api::Worker>& workers);

// "busy with call 17, outdated".
std::string describe_state(const api::Worker& worker);

// "1.5 of CPUs 2-3, while they are idle in thumbnails".
std::string describe_borrowing(const api::Pool& pool);

}  // namespace bulkhead::client
