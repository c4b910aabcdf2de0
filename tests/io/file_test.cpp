#include <sys/stat.h>

#include "support/harness.h"

namespace nibblas::test {
namespace {

namespace fs = std::filesystem;

std::string contents(const fs::path& path) {
  const MappedFile file(path);
  return {file.data(), file.data() + file.size()};
}

void write_whole(const fs::path& path, std::string_view text) {
  OutputFile file(path);
  file.write(text.data(), std::ssize(text));
  file.commit();
}

TEST(OutputFile, AppearsOnlyAtCommit) {
  const TemporaryFolder folder;
  write_whole(folder / "new/out", "old");
  {
    OutputFile abandoned(folder / "new/out");
    abandoned.write("half", 4);
  }
  EXPECT_EQ(contents(folder / "new/out"), "old");
  write_whole(folder / "new/out", "");
  EXPECT_EQ(contents(folder / "new/out"), "");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / "new"), {}), 1);
}

TEST(OutputFile, KeepsLinksAndPermissions) {
  const TemporaryFolder folder;
  write_whole(folder / "target", "old");
  fs::permissions(folder / "target", fs::perms(0640));
  fs::create_symlink("target", folder / "link");
  write_whole(folder / "link", "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(contents(folder / "target"), "new");
  EXPECT_EQ(fs::status(folder / "target").permissions(), fs::perms(0640));
}

TEST(OutputFiles, NoneAppearsUnlessAllCanAndNewFoldersGoToo) {
  const TemporaryFolder folder;
  write_whole(folder / "first", "old");
  {
    OutputFiles files;
    files.add(folder / "first", "new");
    files.add(folder / "a/b/second", "new");
    files.add(folder / "a/b/third", "new");
    EXPECT_ERROR(files.add(folder / "a/../first"), ValueError, "two outputs would both be");
    files.add(folder / "lost/fourth", "new");
    fs::remove_all(folder / "lost");
    EXPECT_ERROR(files.commit(), FileError, "fourth: No such file");
  }
  EXPECT_EQ(contents(folder / "first"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(Files, OffsetsPassTwoToThe32) {
  const TemporaryFolder folder;
  const DenseSpec spec{DType::uint8, {2, (int64_t{1} << 31) + 8}};
  OutputFile file(folder / "sparse.safetensors");
  const std::vector<TensorSink> sinks = start_safetensors(file, {{{"a", spec}, {"b", spec}}});
  const uint8_t marker = 7;
  sinks[1][kElements](spec.bytes() - 1, {&marker, 1});
  file.commit();
  const Checkpoint checkpoint = open_checkpoint(folder / "sparse.safetensors");
  EXPECT_EQ(checkpoint.at("a").parts[kElements].span().back(), 0);
  EXPECT_EQ(checkpoint.at("b").parts[kElements].span().back(), marker);
}

TEST(Files, ErrorsNameThePathAndTheCause) {
  const TemporaryFolder folder;
  mkfifo((folder / "pipe").c_str(), 0600);
  EXPECT_ERROR(contents(folder / "absent"), FileError, "absent: No such file");
  EXPECT_ERROR(contents(folder.path()), FileError, "Is a directory");
  EXPECT_ERROR(contents(folder / "pipe"), FileError, "not a regular file");
  EXPECT_ERROR(write_whole(folder.path(), "x"), FileError, "Is a directory");
  EXPECT_ERROR(write_whole("", "x"), FileError, "does not name a file");
  EXPECT_ERROR(write_whole("/dev/full", "x"), FileError, "No space left");
}

}  // namespace
}  // namespace nibblas::test
