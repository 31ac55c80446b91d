#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace bulkhead::protocol {

std::string to_base64(std::string_view bytes);

// The padding may be left out.
std::optional<std::string> from_base64(std::string_view encoded);

}  // namespace bulkhead::protocol
