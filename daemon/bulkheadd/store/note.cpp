#include "bulkheadd/store/note.hpp"

#include "bulkheadd/store/codec.hpp"

namespace bulkhead::store {

std::string pack_note(const Note& note) { return encode(note); }
std::optional<Note> unpack_note(std::string_view bytes) { return bytes.empty() ? std::nullopt : decode<Note>(bytes); }

}  // namespace bulkhead::store
