// safetensors files with plain entries, nibblas's stored form and other producers' namings, alone
// or under an index. Whatever is accepted can be used, and comes back the same from a folder.

#include <format>
#include <vector>

#include "files.h"
#include "nibblas/model.h"

namespace nibblas::fuzz {
namespace {

class FileMaker {
 public:
  explicit FileMaker(Choices& choices) : choices_(choices) {
    for (int count = choices.between(1, 3); count > 0; --count) {
      const std::string name = choices.usually_text(
          std::format("{}.{}", choices.between(0, 3),
                      choices.among({"weight", "experts.down_proj", "mlp1_weight", "norm"})));
      const auto add = choices.among({&FileMaker::add_plain, &FileMaker::add_described_blocks,
                                      &FileMaker::add_described_dense, &FileMaker::add_named});
      accepts([&] { (this->*add)(name, choices.usually_shape(choices.shape(0, 4))); });
    }
  }

  std::string shard() {
    notes_.push_back(std::format(R"("nibblas.version":"{}")", choices_.usually(1)));
    members_.push_back(std::format(R"("__metadata__":{{{}}})", joined(notes_, ",")));
    const std::string header = choices_.spoiled(std::format("{{{}}}", joined(members_, ",")));
    const int64_t length = choices_.usually(std::ssize(header));
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data_;
  }

  std::string index() {
    return choices_.spoiled(std::format(R"({{"metadata":{{"total_size":{}}},"weight_map":{{{}}}}})",
                                        data_.size(), joined(weight_map_, ",")));
  }

 private:
  void add_entry(const std::string& name, std::string_view dtype, int bits, const Dims& meant) {
    if (choices_.rarely()) return;
    const Dims shape = choices_.usually_shape(meant);
    const int64_t begin = std::ssize(data_);
    data_ += choices_.filler(std::min(element_count(shape), kMostElements) * bits / 8);
    members_.push_back(std::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                                   name, choices_.usually_text(dtype), to_string(shape),
                                   choices_.usually(begin), choices_.usually(std::ssize(data_))));
    weight_map_.push_back(std::format(R"("{}":"model.safetensors")", name));
  }

  void add_plain(const std::string& name, const Dims& shape) {
    const auto [dtype, bits] = choices_.among<std::pair<const char*, int>>({{"F32", 32},
                                                                            {"BF16", 16},
                                                                            {"F16", 16},
                                                                            {"F4", 4},
                                                                            {"F6_E2M3", 6},
                                                                            {"F8_E4M3", 8},
                                                                            {"F8_E8M0", 8},
                                                                            {"U8", 8},
                                                                            {"I64", 64},
                                                                            {"NEW", 24}});
    add_entry(name, dtype, bits, shape);
  }

  void describe(const std::string& name, const std::string& fields, const Dims& shape) {
    const std::string description = choices_.spoiled(
        std::format(R"({{{},"shape":{}}})", fields, to_string(choices_.usually_shape(shape))));
    notes_.push_back(std::format(R"("nibblas.tensor.{}":{:?})", name, description));
  }

  void add_described_blocks(const std::string& tensor, const Dims& shape) {
    const BlockSpec spec = choices_.block_spec(shape);
    describe(tensor,
             std::format(R"("format":"{}","axis":{},"layout":"{}","scale_order":"{}",)"
                         R"("global_scope":"{}")",
                         name(spec.format), choices_.usually(shape.size() + spec.axis),
                         name(spec.layout), name(spec.scale_order), name(spec.global_scope)),
             shape);
    const std::vector<DenseSpec> parts = part_specs(spec);
    add_entry(tensor + ".codes", "U8", 8, parts[kElements].shape);
    add_entry(tensor + ".block_scales", "U8", 8, parts[kScales].shape);
    if (parts.size() > kGlobalScale) {
      add_entry(tensor + ".global_scale", "F32", 32, parts[kGlobalScale].shape);
    }
  }

  void add_described_dense(const std::string& tensor, const Dims& shape) {
    const DType dtype = choices_.up_to(DType::complex128);
    describe(tensor, std::format(R"("dtype":"{}")", name(dtype)), shape);
    Dims bytes = shape.empty() ? Dims{1} : shape;
    bytes.back() = contiguous_bytes(dtype, {bytes.back()});
    add_entry(tensor + ".codes", "U8", 8, bytes);
  }

  /// As gpt-oss, compressed-tensors or ModelOpt has it.
  void add_named(const std::string& name, const Dims& scales) {
    struct Suffixes {
      std::string codes, scales, global;
    };
    const auto suffixes = choices_.among<Suffixes>({{"_blocks", "_scales", ""},
                                                    {".blocks", ".scales", ""},
                                                    {"_packed", "_scale", ""},
                                                    {"_packed", "_scale", "_global_scale"},
                                                    {"", "_scale", "_scale_2"}});
    const bool is_nvfp4 = !suffixes.global.empty();
    Dims codes = scales;
    if (suffixes.codes.ends_with("blocks") || codes.empty()) {
      codes.push_back(16);
    } else {
      codes.back() = element_count({codes.back(), is_nvfp4 ? 8 : 16});
    }
    add_entry(name + suffixes.codes, "U8", 8, codes);
    add_entry(name + suffixes.scales, is_nvfp4 ? "F8_E4M3" : "U8", 8, scales);
    const Dims global(std::span(scales.begin(), choices_.between(0, scales.size())));
    if (is_nvfp4) add_entry(name + suffixes.global, "F32", 32, global);
  }

  Choices& choices_;
  std::vector<std::string> members_, notes_, weight_map_;
  std::string data_;
};

Checkpoint open_made(Choices& choices) {
  FileMaker maker(choices);
  if (choices.rarely()) {
    const std::filesystem::path& folder = fresh_folder();
    write_file(folder / "model.safetensors", maker.shard());
    write_file(folder / "model.safetensors.index.json", maker.index());
    return open_checkpoint(folder);
  }
  Checkpoint checkpoint;
  checkpoint.tensors = parse_safetensors(exact_copy(maker.shard())).tensors;
  checkpoint.shards = {{"model.safetensors", {}, checkpoint.tensors.size()}};
  return checkpoint;
}

void require_round_trip(const Checkpoint& checkpoint, Choices& choices) {
  const std::filesystem::path folder = fresh_folder() / "copy";
  const ModelOptions options{.convention = choices.up_to(Convention::compressed_tensors),
                             .config = choices.spoiled(R"({"model_type":"llama"})")};
  if (!accepts([&] { save_model(folder, checkpoint.tensors, options, {}, choices.usually(64)); })) {
    return require(!exists(folder), "a refused save leaves nothing behind");
  }
  const Checkpoint copy = open_checkpoint(folder);
  if (options.convention != Convention::nibblas) return;
  for (const StoredTensor& tensor : checkpoint.tensors) require_same(tensor, copy.at(tensor.name));
}

}  // namespace
}  // namespace nibblas::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace nibblas;
  fuzz::Choices choices(data, size);
  Checkpoint checkpoint;
  if (!fuzz::accepts([&] { checkpoint = fuzz::open_made(choices); })) return 0;
  fuzz::accepts([&] { find_tensor(checkpoint, choices.usually_text("0.weight")); });
  fuzz::accepts([&] { checkpoint = join_parts(checkpoint); });
  for (const StoredTensor& tensor : checkpoint.tensors) fuzz::use(tensor, choices);
  if (choices.rarely()) fuzz::require_round_trip(checkpoint, choices);
  return 0;
}
