#include "common/config/yaml.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <optional>
#include <sstream>
#include <stdexcept>

#include "common/config/source.hpp"
#include "common/config/spot.hpp"

namespace bulkhead::config {
namespace {

using Kind = Node::Kind;
using NodePointer = std::shared_ptr<const Node>;

constexpr std::size_t kDeepest = 32;

// What the file would weigh with every alias written out: its text, and a fixed amount for each value.
constexpr std::size_t kNodeWeight = 16;
constexpr std::size_t kHeaviest = 8 * kLargestFile;

// Throwing is the only way in which a handler can stop yaml-cpp's parser.
struct Refusal : std::runtime_error {
  explicit Refusal(const Failure& failure) : std::runtime_error(failure.value().message) {}
};

bool is_plain_tag(std::string_view tag) {
  constexpr std::string_view kStandard = "tag:yaml.org,2002:";
  return tag == "?" || tag == "!" || (tag.starts_with(kStandard) && !tag.ends_with(":binary"));
}

class TreeBuilder final : public YAML::EventHandler {
 public:
  TreeBuilder(std::string_view source, std::string file) : source_(source), file_(std::move(file)) {}

  Document take() { return std::move(document_); }

  // yaml-cpp reports where it gave up, which may be many lines after the mistake.
  [[nodiscard]] Failure explain(const YAML::Exception& error) const {
    const int line = std::max(line_, error.mark.line + 1);
    if (const auto slip = find_slip(source_, line_, line)) return Spot{file_, slip->line}.refuse("{}", slip->cause);
    if (error.msg == YAML::ErrorMsg::END_OF_SEQ_FLOW || error.msg == YAML::ErrorMsg::END_OF_MAP_FLOW) {
      return Spot{file_, open_.back().line}.refuse("a bracket that opens on this line lacks a comma or is not closed");
    }
    if (from(error.mark).starts_with(',')) return Spot{file_, line}.refuse("a stray comma; remove it");
    if (error.msg.starts_with(YAML::ErrorMsg::UNKNOWN_ANCHOR)) {
      return Spot{file_, line}.refuse("this alias has no anchor above it; if the * is text, put the value in quotes");
    }
    return Spot{file_, line}.refuse("this is not YAML ({}); check the indentation, colons and quotes up to here",
                                    printable(shorten(error.msg, 100)));
  }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (!std::exchange(started_, true)) return;
    if (!from(mark).starts_with("---")) throw YAML::ParserException(mark, "text after the end of the settings");
    throw Refusal(Spot{file_, mark.line + 1}.refuse("a second YAML document starts here; only one is allowed"));
  }

  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (from(mark).starts_with(',') && (open_.empty() || wants_key())) throw YAML::ParserException(mark, "comma");
    // The mark of a value that was left out is that of whatever follows it.
    if (wants_key()) line_ = mark.line + 1;
    finish(std::make_shared<Node>(), anchor, weigh(0));
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    arrive(mark, tag);
    const bool plain = tag == "?";
    if (!plain && runs_away(from(mark), open_.empty() ? -1 : open_.back().indent)) refuse(kUnclosedQuote);
    if (const auto lookalike = plain ? find_lookalike(value) : std::nullopt) refuse(*lookalike);
    if (!is_utf8(value)) refuse(text("{} is not UTF-8; save the file as UTF-8", in_quotes(value)));
    finish(std::make_shared<Node>(Node{Kind::scalar, value}), anchor, weigh(value.size()));
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    arrive(mark, "?");
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) refuse("this alias is inside the value that it stands for");
    document_.anchor_homes.insert(found->second.home);
    finish(found->second.node, YAML::NullAnchor, weigh(found->second.weight));
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value style) override {
    open(Kind::list, mark, tag, anchor, style);
  }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    open(Kind::map, mark, tag, anchor, style);
  }

  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  // A list or a map whose end has not been reached.
  struct Open {
    Node node;
    int line = 0;
    int indent = -1;  // Of the keys or dashes of the nearest block, this one included.
    bool flow = false;
    YAML::anchor_t anchor = YAML::NullAnchor;
    std::size_t weight_before = 0;
    std::optional<std::string> key;  // It waits for its value.
    std::map<std::string, int> key_lines;
    std::vector<NodePointer> merged;
  };

  struct Anchor {
    NodePointer node;
    std::size_t weight = 0;
    std::string home;
  };

  [[nodiscard]] std::string_view from(const YAML::Mark& mark) const {
    return source_.substr(std::min<std::size_t>(mark.pos, source_.size()));
  }

  // What precedes `mark` on its line, if that is only indentation and dashes.
  [[nodiscard]] std::optional<std::string_view> margin(const YAML::Mark& mark) const {
    const std::string_view before = source_.substr(0, mark.pos);
    const std::size_t last = before.find_last_not_of(" \t-");
    if (last != std::string::npos && before[last] != '\n') return std::nullopt;
    return before.substr(last + 1);
  }

  [[nodiscard]] bool wants_key() const {
    return !open_.empty() && open_.back().node.kind == Kind::map && !open_.back().key;
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    Spot spot{file_, line_};
    for (const Open& parent : open_) {
      if (parent.key) spot = spot.below(*parent.key, line_);
    }
    throw Refusal(spot.refuse("{}", problem));
  }

  void arrive(const YAML::Mark& mark, const std::string& tag) {
    line_ = mark.line + 1;
    if (!is_plain_tag(tag))
      refuse(text("the tag {} is not supported; if it is text, put it in quotes", in_quotes(tag)));
    if (open_.empty() || open_.back().flow) return;
    const auto before = margin(mark);
    if (!before) return;
    const std::string_view indentation = before->substr(0, before->find('-'));
    if (indentation.find('\t') != std::string::npos) refuse(kTabIndents);
    // A block's own mark is that of its anchor, if it has one, so its indentation is learnt from its contents.
    if (wants_key() || indentation != *before) open_.back().indent = static_cast<int>(indentation.size());
  }

  std::size_t weigh(std::size_t size) {
    weight_ += kNodeWeight + size;
    if (weight_ > kHeaviest) refuse("the file holds too many values once its aliases are written out");
    return kNodeWeight + size;
  }

  void open(Kind kind, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
            YAML::EmitterStyle::value style) {
    arrive(mark, tag);
    if (open_.size() == kDeepest) refuse(text("values are nested more than {} deep", kDeepest));
    open_.push_back({.node = {kind},
                     .line = line_,
                     .indent = open_.empty() ? -1 : open_.back().indent,
                     .flow = style == YAML::EmitterStyle::Flow,
                     .anchor = anchor,
                     .weight_before = weight_});
    weigh(0);
  }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    // The map's own keys win over merged ones, and an earlier merge over a later.
    for (const NodePointer& map : done.merged) {
      for (const Node::Child& child : map->children) {
        if (done.key_lines.emplace(child.key, child.line).second) done.node.children.push_back(child);
      }
    }
    finish(std::make_shared<Node>(std::move(done.node)), done.anchor, weight_ - done.weight_before);
  }

  void finish(const NodePointer& node, YAML::anchor_t anchor, std::size_t weight) {
    if (open_.empty()) {
      document_.root = node;
      return;
    }
    if (anchor != YAML::NullAnchor) anchors_[anchor] = {node, weight, open_.front().key.value_or("")};
    Open& parent = open_.back();
    if (parent.node.kind == Kind::list) {
      parent.node.children.push_back({"", line_, node});
    } else if (!parent.key) {
      add_key(*node);
    } else {
      add_value(*parent.key, node);
      parent.key.reset();
    }
  }

  void add_key(const Node& key) {
    if (key.kind != Kind::scalar) {
      const auto slip = find_slip(source_, line_, line_);
      refuse(slip ? slip->cause : "a key is missing or is not a name; a name such as null needs quotes");
    }
    open_.back().key = key.scalar;
    const auto [first, is_new] = open_.back().key_lines.emplace(key.scalar, line_);
    if (!is_new) refuse(text("duplicate key, on line {} and again on line {}; keep one", first->second, line_));
  }

  void add_value(const std::string& key, const NodePointer& node) {
    Open& map = open_.back();
    if (key != "<<") {
      map.node.children.push_back({key, map.key_lines[key], node});
    } else if (node->kind == Kind::list) {
      for (const Node::Child& item : node->children) merge(item.node);
    } else {
      merge(node);
    }
  }

  void merge(const NodePointer& node) {
    if (node->kind != Kind::map) refuse("only keys with values can be merged, as in <<: *defaults or <<: [*a, *b]");
    open_.back().merged.push_back(node);
  }

  std::string_view source_;
  std::string file_;
  Document document_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Anchor> anchors_;  // Only of finished values, so an alias cannot close a cycle.
  std::size_t weight_ = 0;
  int line_ = 1;  // Of the latest key or value.
  bool started_ = false;
};

}  // namespace

Result<Document> read_yaml(std::string_view bytes, const std::string& file) {
  const std::string source = TRY(normalise_source(bytes, file));
  TreeBuilder builder(source, file);
  try {
    std::istringstream stream(source);
    YAML::Parser parser(stream);
    // Not a loop: after a stray comma the parser finds empty documents without end.
    if (parser.HandleNextDocument(builder)) parser.HandleNextDocument(builder);
    return builder.take();
  } catch (const Refusal& refusal) {
    return fail("{}", refusal.what());
  } catch (const YAML::Exception& error) {
    return builder.explain(error);
  } catch (const std::exception& error) {
    return Spot{file}.refuse("cannot read the file: {}", printable(error.what()));
  }
}

}  // namespace bulkhead::config
