#include "common/protocol/piecewise.hpp"

#include "common/base/invariant.hpp"
#include "common/protocol/base64.hpp"
#include "common/protocol/codec.hpp"

namespace bulkhead::protocol {
namespace {

constexpr std::size_t kPieceSize = std::size_t{3} << 15U;  // A multiple of 3 has no padding in base64.

bool continues_a_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80U; }

}  // namespace

PiecewiseMessage::PiecewiseMessage(std::string message, std::span<const Attachment> attachments) {
  std::size_t taken = 0;
  for (const Attachment& attachment : attachments) {
    if (attachment.bytes.empty()) continue;
    // Inside a string, its quotes would be escaped.
    const std::string empty_field = text(R"("{}":"")", attachment.field);
    const std::size_t place = message.find(empty_field, taken);
    INVARIANT(place != std::string::npos);
    parts_.push_back({message.substr(taken, place - taken), attachment});
    taken = place + empty_field.size();
  }
  parts_.push_back({message.substr(taken)});
}

std::string PiecewiseMessage::next() {
  std::string piece;
  while (!parts_.empty() && piece.size() < kPieceSize) {
    Part& part = parts_.front();
    if (part.offset == 0) piece += part.before;
    if (!part.attachment.bytes.empty()) append_piece(piece, part);
    if (part.offset == part.attachment.bytes.size()) parts_.pop_front();
  }
  return piece;
}

void PiecewiseMessage::append_piece(std::string& out, Part& part) {
  const std::string_view bytes = part.attachment.bytes.view();
  if (part.offset == 0) {
    part.is_text = travels_as_text(bytes);
    out += text(R"("{}{}":")", part.attachment.field, part.is_text ? "" : "_base64");
  }
  std::size_t end = std::min(part.offset + kPieceSize, bytes.size());
  while (part.is_text && end < bytes.size() && continues_a_character(bytes[end])) ++end;
  const std::string_view piece = bytes.substr(part.offset, end - part.offset);
  if (part.is_text) {
    write_escaped(out, piece);
  } else {
    out += to_base64(piece);
  }
  part.offset = end;
  if (end == bytes.size()) out += '"';
}

}  // namespace bulkhead::protocol
