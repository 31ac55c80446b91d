#pragma once

#include "common/model/saved_job.hpp"

namespace bulkhead::store {

std::string pack_note(const Note& note);
std::optional<Note> unpack_note(std::string_view bytes);

}  // namespace bulkhead::store
