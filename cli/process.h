// What the command does about the process that it runs in.
#pragma once

#include <filesystem>

namespace nibblas::cli {

/// Otherwise an output file could take a closed stream's descriptor, and be printed into.
void fill_closed_streams();

/// Reading a mapped file that has shrunk, or whose disk has failed, raises SIGBUS.
void report_unreadable_mappings();

/// If this output is standard output, what is printed goes to standard error from now on, along
/// with what is still buffered.
void keep_reports_out_of(const std::filesystem::path& output);

}  // namespace nibblas::cli
