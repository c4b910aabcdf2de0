// Whatever the .npy parser accepts can be used, and comes back the same from a file.

#include "nibblas/npy.h"

#include <format>

#include "files.h"

namespace nibblas::fuzz {
namespace {

std::string npy_file(Choices& choices) {
  const Dims shape = choices.usually_shape(choices.shape(0, 4));
  const int width = choices.among({4, 2, 1, 8, 16});
  const std::string descr = std::format("{}{}{}", choices.among({"<", ">", "|", "=", ""}),
                                        choices.among({'f', 'V', 'i', 'u', 'b', 'c'}), width);
  const std::string header = choices.spoiled(
      std::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}{}), }}\n",
                  choices.usually_text(descr), choices.among({"False", "True"}),
                  joined(shape, choices.among({", ", "L,"})), shape.size() == 1 ? "," : ""));

  const auto version = static_cast<char>(choices.between(1, 3));
  const int64_t length = choices.usually(std::ssize(header));
  std::string start = std::format("\x93NUMPY{}{}", version, '\0');
  start.append(reinterpret_cast<const char*>(&length), version == 1 ? 2 : 4);

  int64_t count = 0;
  accepts([&] { count = std::min(element_count(shape), kMostElements); });
  return choices.spoiled(start + header) + choices.filler(count * width + choices.rarely());
}

void require_round_trip(StoredTensor tensor) {
  const auto& spec = std::get<DenseSpec>(tensor.spec);
  tensor.name = "copy";
  const std::filesystem::path path = fresh_folder() / "copy.npy";
  OutputFile file(path);
  write_tensor(tensor, {start_npy(file, spec)});
  file.commit();
  require_same(tensor, open_npy(path, spec.dtype));
}

}  // namespace
}  // namespace nibblas::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace nibblas;
  fuzz::Choices choices(data, size);
  std::optional<DType> byte_dtype;
  if (!choices.rarely()) byte_dtype = choices.up_to(DType::complex128);
  const SharedBytes file = fuzz::exact_copy(fuzz::npy_file(choices));
  StoredTensor tensor;
  if (!fuzz::accepts([&] { tensor = parse_npy(file, byte_dtype); })) return 0;
  fuzz::use(tensor, choices);
  if (choices.rarely()) fuzz::require_round_trip(tensor);
  return 0;
}
