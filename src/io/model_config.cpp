#include "io/model_config.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "io/checkpoint_folder.h"
#include "io/conventions.h"
#include "io/json.h"
#include "io/parsing.h"
#include "io/text_file.h"

namespace nibblas {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfigName = "config.json";

constexpr const char* kCompanions[] = {"generation_config.json",
                                       "tokeniz*",
                                       "special_tokens_map.json",
                                       "added_tokens.json",
                                       "vocab.*",
                                       "merges.txt",
                                       "*.model",
                                       "*.tiktoken",
                                       "chat_template.*",
                                       "*processor_config.json",
                                       "configuration_*.py",
                                       "modeling_*.py",
                                       "LICENSE*"};

/// Their Conv1D layers keep weights [K, N], and compressed-tensors packs only Linear ones.
constexpr std::string_view kConv1dModels[] = {"gpt2", "openai-gpt", "imagegpt", "clvp",
                                              "decision_transformer"};

std::string gpt_oss_config(std::span<const NamedSpec> tensors) {
  for (const auto& [name, spec] : tensors) {
    if (std::holds_alternative<BlockSpec>(spec) != names_fused_experts(name)) {
      fail("transformers needs all of gpt-oss's experts in mxfp4, and nothing else, but '{}' is {}",
           name, type_name(spec));
    }
  }
  return R"({"quant_method":"mxfp4","modules_to_not_convert":["model.layers.*.self_attn",)"
         R"("model.layers.*.mlp.router","model.embed_tokens","lm_head"]})";
}

/// The layers that stay dense. A head that is tied to the embedding has no tensor to show it.
std::string ignored_layers(std::span<const NamedSpec> tensors) {
  std::set<std::string> layers{"lm_head"};
  for (const auto& [name, spec] : tensors) {
    if (!name.ends_with(".weight") || shape_of(spec).size() != 2) continue;
    const std::string layer = name.substr(0, name.rfind('.'));
    if (std::holds_alternative<BlockSpec>(spec)) {
      layers.erase(layer);
    } else {
      layers.insert(layer);
    }
  }
  std::string list;
  for (const std::string& layer : layers) {
    if (!list.empty()) list += ',';
    list += json_string(layer);
  }
  return std::format("[{}]", list);
}

std::string compressed_tensors_config(std::span<const NamedSpec> tensors, Format format,
                                      const Json& config) {
  const Json* type = config.find("model_type");
  if (type != nullptr && std::ranges::count(kConv1dModels, type->text) > 0) {
    fail("{} has Conv1D layers, which compressed-tensors does not pack: use the nibblas convention",
         type->text);
  }
  for (const NamedSpec& tensor : tensors) {
    const auto* block = std::get_if<BlockSpec>(&tensor.spec);
    if (block != nullptr && block->format != format) {
      fail("a compressed-tensors folder takes one format, but '{}' is {} and others are {}",
           tensor.name, name(block->format), name(format));
    }
  }
  const bool is_nvfp4 = format == Format::nvfp4;
  return std::format(
      R"({{"quant_method":"compressed-tensors","format":"{0}-pack-quantized",)"
      R"("quantization_status":"compressed","config_groups":{{"group_0":{{"targets":["Linear"],)"
      R"("format":"{0}-pack-quantized","weights":{{"num_bits":4,"type":"float","symmetric":true,)"
      R"("dynamic":false,"strategy":"{1}","group_size":{2},"scale_dtype":"torch.{3}"}}}}}},)"
      R"("ignore":{4}}})",
      name(format), is_nvfp4 ? "tensor_group" : "group", block_size(format),
      is_nvfp4 ? "float8_e4m3fn" : "uint8", ignored_layers(tensors));
}

/// Empty if nothing is quantized.
std::string quantization_config(std::span<const NamedSpec> tensors, Convention convention,
                                const Json& config) {
  const auto packed = std::ranges::find_if(tensors, [](const NamedSpec& tensor) {
    return std::holds_alternative<BlockSpec>(tensor.spec);
  });
  if (packed == tensors.end()) return "";
  if (convention == Convention::nibblas) return R"({"quant_method":"nibblas"})";
  if (convention == Convention::gpt_oss) return gpt_oss_config(tensors);
  return compressed_tensors_config(tensors, std::get<BlockSpec>(packed->spec).format, config);
}

std::string config_text(std::span<const NamedSpec> tensors, const ModelOptions& options) {
  const bool is_given = !options.config.empty();
  const std::string text = is_given ? options.config : read_text(options.source / kConfigName);
  std::map<std::string, std::string> members;
  const Json config = reading(is_given ? "config" : (options.source / kConfigName).string(), [&] {
    Json parsed = parse_json(text, kMaxJsonValues);  // It may list every layer.
    for (const Json& member : parsed.members()) members[member.key] = to_json(member);
    return parsed;
  });
  const std::string described = quantization_config(tensors, options.convention, config);
  members.erase("quantization_config");
  if (!described.empty()) members["quantization_config"] = described;
  return json_object(members, "\n  ") + "\n";
}

}  // namespace

SideFiles model_files(std::span<const NamedSpec> tensors, const ModelOptions& options) {
  if (options.source.empty() && options.config.empty()) return {};
  SideFiles files{{kConfigName, config_text(tensors, options)}};
  if (options.source.empty()) return files;
  for (const fs::path& file : files_ending_in(options.source, "")) {
    const std::string name = file.filename();
    const auto matches = [&](const char* pattern) {
      return fnmatch(pattern, name.c_str(), 0) == 0;
    };
    std::error_code unreadable;
    if (std::ranges::any_of(kCompanions, matches) && fs::is_regular_file(file, unreadable)) {
      files[name] = read_text(file);
    }
  }
  return files;
}

}  // namespace nibblas
