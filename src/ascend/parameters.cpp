// A Kernel as text: one table serves the command line, Python, and what is printed back.

#include <charconv>
#include <functional>

#include "core/check.h"
#include "core/names.h"
#include "nibblas/ascend_model.h"
#include "nibblas/dtype.h"

namespace nibblas::ascend {
namespace {

constexpr Named kTemplates[] = {{"mdl"}, {"norm"}};
constexpr Named kStyles[] = {{"constant", "static"}, {"dynamic"}, {"direct"}};

struct Row {
  Parameter parameter;
  std::function<void(Kernel&, std::string_view)> set;
  std::function<std::string(const Kernel&)> get = {};  // empty for a shorthand
};

template <class T>
T read_number(std::string_view text, int radix = 10) {
  T value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, radix);
  if (error != std::errc() || end != text.end()) fail("'{}' is not a whole number in range", text);
  return value;
}

/// In a Kernel 0 means "not given", so a 0 that is given must be refused here.
int64_t read_size(std::string_view text) {
  const auto value = read_number<int64_t>(text);
  if (value < 1) fail("{}", to_string(Violation{1, "{1} is not above 0", "", {value}}));
  return value;
}

std::vector<std::string_view> split_at(char separator, std::string_view text) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::vector<std::string_view> split_sizes(std::string_view text, size_t least, size_t most) {
  const std::vector<std::string_view> parts = split_at('x', text);
  if (parts.size() < least || parts.size() > most)
    fail("'{}' must be {} numbers joined by x", text, least);
  return parts;
}

bool read_switch(std::string_view text) {
  if (text != "0" && text != "1") fail("a switch is 1 or 0, not '{}'", text);
  return text == "1";
}

int read_element_bytes(std::string_view text) {
  const int bits = storage_bits(parse_dtype(text));
  if (bits < 8 || bits > 32) fail("choose a type of 1 to 4 bytes, not {}", text);
  return bits / 8;
}

std::string type_of_size(int bytes) {
  return bytes == 0 ? "" : bytes == 1 ? "int8" : bytes == 2 ? "bf16" : "fp32";
}

template <class Value>
auto& field(auto& kernel, Value Problem::* member) {
  return kernel.problem.*member;
}

template <class Value>
auto& field(auto& kernel, Value CubeTiling::* member) {
  return kernel.tiling.*member;
}

template <class Member>
Row number(std::string_view name, std::string_view help, Member member,
           int64_t (*read)(std::string_view) = read_size) {
  return {{name, "N", help},
          [=](Kernel& kernel, std::string_view text) { field(kernel, member) = read(text); },
          [=](const Kernel& kernel) { return std::to_string(field(kernel, member)); }};
}

template <class Member>
Row toggle(std::string_view name, std::string_view help, Member member) {
  return {{name, "", help},
          [=](Kernel& kernel, std::string_view text) { field(kernel, member) = read_switch(text); },
          [=](const Kernel& kernel) { return field(kernel, member) == true ? "1" : "0"; }};
}

Row element_size(std::string_view name, std::string_view help, int Problem::* member) {
  return {{name, "TYPE", help},
          [=](Kernel& k, std::string_view text) { k.problem.*member = read_element_bytes(text); },
          [=](const Kernel& k) { return type_of_size(k.problem.*member); }};
}

Row sizes(Parameter parameter, size_t least, std::array<int64_t CubeTiling::*, 3> members) {
  return {parameter,
          [=](Kernel& kernel, std::string_view text) {
            const auto parts = split_sizes(text, least, members.size());
            for (size_t i = 0; i < parts.size(); ++i)
              kernel.tiling.*members[i] = read_size(parts[i]);
          },
          [=](const Kernel& kernel) {
            std::string text;
            for (size_t i = 0; i < least; ++i)
              text += std::format("{}{}", i > 0 ? "x" : "", kernel.tiling.*members[i]);
            return text;
          }};
}

void set_mx_type_para(Kernel& kernel, std::string_view text) {
  const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
  const auto value = read_number<uint32_t>(text.substr(is_hex ? 2 : 0), is_hex ? 16 : 10);
  if (value == 0) fail("{}", to_string(Violation{10, "each field is 0, and must be 1 to 127"}));
  kernel.tiling.mx_type_para = value;
}

void set_swizzle(Kernel& kernel, std::string_view text) {
  const auto parts = split_sizes(text, 2, 2);
  read_size(parts[0]);
  kernel.tiling.swizzle = {read_number<int>(parts[0]), read_number<int>(parts[1])};
}

/// As in "100,0,3x28", where the last stands for three groups.
void set_group_sizes(Kernel& kernel, std::string_view text) {
  std::vector<int64_t> sizes;
  for (const std::string_view item : split_at(',', text)) {
    const size_t times = item.find('x');
    const bool repeats = times != std::string_view::npos;
    const int64_t count = repeats ? read_size(item.substr(0, times)) : 1;
    if (count > kMaxGroups - std::ssize(sizes))
      fail("the model takes at most {} groups", kMaxGroups);
    sizes.insert(sizes.end(), count, read_number<int64_t>(item.substr(repeats ? times + 1 : 0)));
  }
  kernel.group_sizes = sizes;
}

std::string get_group_sizes(const Kernel& kernel) {
  const std::vector<int64_t>& sizes = kernel.group_sizes;
  std::string text;
  for (size_t begin = 0, end = 0; begin < sizes.size(); begin = end) {
    while (end < sizes.size() && sizes[end] == sizes[begin]) ++end;
    text += std::format("{}{}{}", begin > 0 ? "," : "",
                        end - begin > 1 ? std::format("{}x", end - begin) : "", sizes[begin]);
  }
  return text;
}

std::vector<Row> problem_rows() {
  using P = Problem;
  return {
      {{"chip", "NAME", "Such as ascend950pr, ascend950dt or ascend910b1"},
       [](Kernel& k, std::string_view text) { k.chip = find_chip(text); },
       [](const Kernel& k) { return std::string(k.chip.name); }},
      {{"dtype", "TYPE", "mxfp4, mxfp8, a8w4, fp8, hif8, int4, int8, fp16, bf16, hf32, fp32"},
       [](Kernel& k, std::string_view text) { k.problem.input = parse_input(text); },
       [](const Kernel& k) { return std::string(traits(k.problem.input).name); }},
      number("m", "Rows of A", &P::m),
      number("n", "Columns of B", &P::n),
      number("k", "The shared axis", &P::k),
      {{"group-sizes", "N,N,...", "Groups of rows, each with its own B. 8x64 is 8 groups of 64"},
       set_group_sizes,
       get_group_sizes},
      toggle("trans-a", "A is stored [K,M]", &P::trans_a),
      toggle("trans-b", "B is stored [N,K]", &P::trans_b),
      toggle("nz-a", "A is stored in NZ fractals", &P::nz_a),
      toggle("nz-b", "B is stored in NZ fractals", &P::nz_b),
      toggle("a-on-chip", "A does not come from global memory", &P::a_on_chip),
      toggle("b-on-chip", "B does not come from global memory", &P::b_on_chip),
      element_size("out-dtype", "Default: fp32 for 32-bit inputs, else 16 bits", &P::out_bytes),
      element_size("bias-dtype", "Default: no bias", &P::bias_bytes),
  };
}

std::vector<Row> tiling_rows() {
  using T = CubeTiling;
  return {
      number("cores", "usedCoreNum. Default: all", &T::cores),
      sizes({"single-core", "MxN", "One core's block. Default: base tiles dealt round-robin"}, 2,
            {&T::single_m, &T::single_n, &T::single_k}),
      number("passes", "Single-core blocks that each core takes in turn. Default: 1", &T::passes),
      sizes({"base", "MxNxK", "One cube instruction. Default: proposed"}, 3,
            {&T::base_m, &T::base_n, &T::base_k}),
      number("step-m", "Base blocks along M in a chunk of A. Default: 1", &T::step_m),
      number("step-n", "Base blocks along N in a chunk of B. Default: 1", &T::step_n),
      number("step-ka", "Base blocks along K in a chunk of A. Default: proposed", &T::step_ka),
      number("step-kb", "Likewise for B", &T::step_kb),
      number("depth-a1", "Base blocks of A that L1 holds. Default: proposed", &T::depth_a1),
      number("depth-b1", "Likewise for B", &T::depth_b1),
      number("l1-k", "CATLASS's L1 k, which base K need not divide", &T::l1_k),
      {{"db-l0", "1|2", "Buffers in L0A and in L0B. Default: 2"},
       [](Kernel& k, std::string_view text) {
         k.tiling.db_l0a = k.tiling.db_l0b = read_size(text);
       }},
      number("db-l0a", "Buffers in L0A alone", &T::db_l0a),
      number("db-l0b", "Buffers in L0B alone", &T::db_l0b),
      number("db-l0c", "Buffers in L0C. Default: 1", &T::db_l0c),
      number("iterate-order", "0 walks a block along M first, 1 along N. Default: 0",
             &T::iterate_order, [](std::string_view text) { return read_number<int64_t>(text); }),
      {{"mx-type-para", "0xNNMMBBAA", "Scale factors N, M, Kb and Ka. Default: 0x01010101"},
       set_mx_type_para,
       [](const Kernel& k) {
         const uint32_t value = k.tiling.mx_type_para;
         return std::format("{:#010x}", value == 0 ? 0x01010101 : value);
       }},
      {{"template", "mdl|norm", "Default: mdl"},
       [](Kernel& k, std::string_view text) {
         k.tiling.copy_template = parse_name<Template>(kTemplates, text, "template");
       },
       [](const Kernel& k) {
         return std::string(row_of(kTemplates, k.tiling.copy_template).name);
       }},
      toggle("unit-flag", "Fixpipe runs beside the cube", &T::unit_flag),
      toggle("intrinsics-check", "Allows rows over 65535 elements on the 910B",
             &T::intrinsics_check),
      {{"swizzle", "WxD", "The order of round-robin tiles. Default: 3x0 if M > N, else 3x1"},
       set_swizzle,
       [](const Kernel& k) {
         return std::format("{}x{}", k.tiling.swizzle.width, k.tiling.swizzle.direction);
       }},
      toggle("split-tail", "Idle cores share the tiles of the last round", &T::split_tail),
      {{"style", "NAME", "The scalar code: constant (default) or dynamic tiling, or direct"},
       [](Kernel& k, std::string_view text) {
         k.tiling.style = parse_name<Style>(kStyles, text, "style");
       },
       [](const Kernel& k) { return std::string(row_of(kStyles, k.tiling.style).name); }},
  };
}

const std::vector<Row>& rows() {
  static const std::vector<Row> all = [] {
    std::vector<Row> joined = problem_rows();
    for (const Row& row : tiling_rows()) joined.push_back(row);
    return joined;
  }();
  return all;
}

}  // namespace

std::vector<Parameter> parameters() {
  std::vector<Parameter> all;
  for (const Row& row : rows()) all.push_back(row.parameter);
  return all;
}

void set_parameter(Kernel& kernel, std::string_view name, std::string_view value) {
  std::vector<Named> names;
  for (const Row& row : rows()) names.push_back({row.parameter.name});
  rows()[find_name(names, name, "parameter")].set(kernel, value);
}

std::string to_flags(const Kernel& kernel, const std::optional<Kernel>& other) {
  const Kernel defaults;
  std::string text;
  for (const auto& [parameter, set, get] : rows()) {
    if (!get) continue;
    const bool is_required = !other && (parameter.name == "chip" || parameter.name == "dtype");
    const std::string value = get(kernel);
    if (!is_required && value == get(other.value_or(defaults))) continue;
    if (!text.empty()) text += ' ';
    if (other && value == get(defaults) &&
        (parameter.placeholder.empty() || value.empty() || value == "0x0")) {
      text += std::format("without --{}", parameter.name);
    } else {
      text +=
          std::format("--{}{}", parameter.name, parameter.placeholder.empty() ? "" : ' ' + value);
    }
  }
  return text;
}

}  // namespace nibblas::ascend
