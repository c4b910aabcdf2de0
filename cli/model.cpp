
#include <format>
#include <map>
#include <print>

#include "commands.h"
#include "nibblas/ascend_model.h"
#include "nibblas/error.h"

namespace nibblas::cli {
namespace {

class Model : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "Check an Ascend matmul's tiling and predict its time, without the device",
        "nibblas model --chip ascend950pr --dtype mxfp4 --m 8192 --n 8192 --k 8192\n"
        "  nibblas model --chip ascend950pr --dtype mxfp4 --m 8192 --n 8192 --k 8192 \\\n"
        "    --single-core 2048x1024 --base 256x256x256 --step-ka 2 --step-kb 2 \\\n"
        "    --versus mx-type-para=0x01010404");
    for (const ascend::Parameter& parameter : ascend::parameters()) declare(flags, parameter);
    flags.list("--versus", "FLAG=VALUE", "Compare with a second kernel that differs in these flags",
               changes_);
    flags.toggle("--json", "Print JSON: an object, or with --versus a list of two", json_);
    flags.path("--profile", "A folder for op_summary.csv and a trace of the slowest core", folder_);
  }

  int run() override {
    for (const auto& [name, is_set] : switches_) {
      if (is_set) set_parameter(kernel_, name, "1");
    }
    std::vector<ascend::Kernel> kernels = {propose(kernel_)};
    if (!changes_.empty()) kernels.push_back(versus());
    std::string report = json_ ? to_json(kernels[0]) : describe(kernels);
    if (json_ && kernels.size() > 1) report = std::format("[{},{}]", report, to_json(kernels[1]));
    if (folder_) write_profile(kernels, *folder_);
    std::println("{}", report);
    return 0;
  }

 private:
  void declare(Flags& flags, const ascend::Parameter& parameter) {
    const std::string_view name = parameter.name;
    const std::string flag = std::format("--{}", name);
    const std::string help(parameter.help);
    if (parameter.placeholder.empty()) return flags.toggle(flag, help, switches_[name]);
    const auto with_value = [this, name](const std::string& text) {
      set_parameter(kernel_, name, text);
      return kernel_;
    };
    const bool is_required = name == "chip" || name == "dtype" || name.size() == 1;
    flags.value(flag, std::string(parameter.placeholder), help, kernel_, with_value,
                is_required ? Need::required : Need::optional);
  }

  ascend::Kernel versus() const {
    try {
      ascend::Kernel other = kernel_;
      for (const std::string_view change : changes_) {
        const size_t equals = change.find('=');
        if (equals == std::string_view::npos)
          throw ValueError("write FLAG=VALUE, such as db-l0c=2 or unit-flag=1");
        set_parameter(other, change.substr(0, equals), change.substr(equals + 1));
      }
      return propose(other);
    } catch (const Error& error) {
      throw ValueError(std::format("--versus: {}", error.what()));
    }
  }

  ascend::Kernel kernel_;
  std::map<std::string_view, bool> switches_;
  std::vector<std::string> changes_;
  bool json_ = false;
  std::optional<std::string> folder_;
};

}  // namespace

std::unique_ptr<Command> make_model() { return std::make_unique<Model>(); }

}  // namespace nibblas::cli
