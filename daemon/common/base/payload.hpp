#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace bulkhead {

// Work on more bytes than this would hold up a loop, and belongs on another thread.
constexpr std::size_t kMostBytesOnALoop = 65536;

// Bytes that may be many, such as a job's input or output. They never change, so copies and threads share them.
class Payload {
 public:
  Payload() = default;
  explicit Payload(std::string bytes) {
    if (bytes.empty()) return;
    auto owner = std::make_shared<const std::string>(std::move(bytes));
    bytes_ = *owner;
    owner_ = std::move(owner);
  }

  // `owner` keeps `bytes` alive.
  Payload(std::string_view bytes, std::shared_ptr<const void> owner) : bytes_(bytes), owner_(std::move(owner)) {}

  [[nodiscard]] std::string_view view() const { return bytes_; }
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }
  [[nodiscard]] bool empty() const { return bytes_.empty(); }

 private:
  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace bulkhead
