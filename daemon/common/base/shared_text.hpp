#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>

#include "common/base/format.hpp"

namespace bulkhead {

template <class T>
concept Text = std::convertible_to<const T&, std::string_view>;

// A string that never changes, in the room of a pointer and one allocation. Copies share that, also between threads.
class SharedText {
 public:
  SharedText() = default;
  SharedText(const Text auto& text) : header_(allocate(text)) {}  // NOLINT(*-explicit-*)
  SharedText(const SharedText& other);
  SharedText(SharedText&& other) noexcept { std::swap(header_, other.header_); }
  SharedText& operator=(SharedText other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~SharedText() {
    if (header_ != nullptr) release();
  }

  [[nodiscard]] bool empty() const { return header_ == nullptr; }
  [[nodiscard]] std::string_view view() const {
    return empty() ? "" : std::string_view(reinterpret_cast<const char*>(header_ + 1), header_->size);
  }
  operator std::string_view() const { return view(); }          // NOLINT(*-explicit-*)
  operator std::string() const { return std::string(view()); }  // NOLINT(*-explicit-*)
  bool operator==(const Text auto& other) const { return view() == std::string_view(other); }

 private:
  // The bytes follow it.
  struct Header {
    std::atomic<std::uint32_t> owners;
    std::uint32_t size;
  };

  static Header* allocate(std::string_view text);
  void release();

  Header* header_ = nullptr;
};

}  // namespace bulkhead

template <>
struct fmt::formatter<bulkhead::SharedText> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(const bulkhead::SharedText& text, format_context& context) {
    auto out = context.out();
    for (const char letter : text.view()) *out++ = letter;
    return out;
  }
};
