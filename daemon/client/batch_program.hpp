#pragma once

// Tells a program that no item of a batch can run from an item that cannot start.

#include <string_view>

#include "wire/views.hpp"

namespace bulkhead::client {

bool depends_on_item(std::string_view word);

// Whether the item did not start for a fault of `program` itself, not of its arguments or of the moment.
bool blames_program(const api::ItemResult& result, std::string_view program);

}  // namespace bulkhead::client
