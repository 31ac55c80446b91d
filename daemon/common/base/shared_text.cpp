#include "common/base/shared_text.hpp"

#include <new>

namespace bulkhead {

SharedText::SharedText(const SharedText& other) : header_(other.header_) {
  if (header_ != nullptr) ++header_->owners;
}

SharedText::Header* SharedText::allocate(std::string_view text) {
  if (text.empty()) return nullptr;
  auto* header = new (::operator new(sizeof(Header) + text.size())) Header{1, static_cast<std::uint32_t>(text.size())};
  text.copy(reinterpret_cast<char*>(header + 1), text.size());
  return header;
}

void SharedText::release() {
  if (--header_->owners == 0) ::operator delete(header_);
}

}  // namespace bulkhead
