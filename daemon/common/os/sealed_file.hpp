// Files in memory that nobody can change. They carry many bytes between processes for the price of a descriptor.
#pragma once

#include <initializer_list>

#include "common/base/payload.hpp"
#include "common/os/fd.hpp"

namespace bulkhead::os {

// An empty one, to be written and then sealed.
Result<Fd> make_sealable_file();

// Also rewinds it. Sealing again does no harm.
void seal(int file);

Result<Fd> make_sealed_file(std::initializer_list<std::string_view> parts);

// The payload does not need the descriptor. Nothing is read until the bytes are.
Result<Payload> map_sealed_file(int file);

}  // namespace bulkhead::os
