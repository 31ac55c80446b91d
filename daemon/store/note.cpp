#include "store/note.hpp"

#include "base/packed.hpp"

namespace bulkhead::store {

std::string pack_note(const Note& note) { return packed::pack(note); }
std::optional<Note> unpack_note(std::string_view bytes) { return packed::unpack<Note>(bytes); }

}  // namespace bulkhead::store
