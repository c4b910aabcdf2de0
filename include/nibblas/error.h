#pragma once

#include <stdexcept>

namespace nibblas {

/// Base of every error that nibblas throws, apart from std::bad_alloc.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument has a wrong value or shape. Nothing has been written.
class ValueError : public Error {
 public:
  using Error::Error;
};

/// An argument has a dtype that the operator does not take. Nothing has been written.
class TypeError : public Error {
 public:
  using Error::Error;
};

/// A file cannot be read or written.
class FileError : public Error {
 public:
  using Error::Error;
};

}  // namespace nibblas
