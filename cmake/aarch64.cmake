# Cross-compiles with the toolchain that scripts/test-aarch64 installs and Debian's arm64 packages,
# and runs the results under qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)
cmake_path(SET toolchain NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build/aarch64-gcc)
set(CMAKE_C_COMPILER ${toolchain}/bin/aarch64-conda-linux-gnu-gcc --sysroot=/)
set(CMAKE_CXX_COMPILER ${toolchain}/bin/aarch64-conda-linux-gnu-g++ --sysroot=/)
set(CMAKE_C_FLAGS_INIT "-idirafter /usr/include/aarch64-linux-gnu -B/usr/lib/aarch64-linux-gnu")
set(CMAKE_CXX_FLAGS_INIT ${CMAKE_C_FLAGS_INIT})
file(GLOB CMAKE_BUILD_RPATH ${toolchain}/lib/gcc/aarch64-conda-linux-gnu/*)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64)
