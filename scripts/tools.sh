# Installs tools, for the scripts that source this file. Whatever cannot be installed ends the script.

packages=(
    g++                                              # links executables
    clang-19 clang-22 libc++-22-dev libc++abi-22-dev # the C++ front ends
    lld-19                                           # a third linker, beside binutils' two
    libasio-dev                                      # a real coroutine library
    python3 pyflakes3                                # says what routines have to do, and its linter
    g++-aarch64-linux-gnu qemu-user                  # AArch64
    llvm-22 llvm-22-runtime                          # opt and lli, for the benchmark
    cmake ninja-build gdb libclang-rt-22-dev lld-22  # a project that is built with `coroc cc`
    graphviz                                         # reads the output of `coroc graph`
)

# Tools that no package holds are kept here, outside the checkout.
tool_cache=${XDG_CACHE_HOME:-$HOME/.cache}/coroc

fail() {
    echo "error: $*" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif command -v sudo > /dev/null; then
        sudo "$@"
    else
        fail "there is no sudo; run this as root: $*"
    fi
}

need_cargo() {
    command -v cargo > /dev/null || fail "there is no cargo on PATH; install Rust 1.95 or later"
}

need_packages() {
    command -v dpkg-query > /dev/null ||
        fail "this is not Debian; install the equals of these and run \`cargo test --workspace\`: $*"
    local missing=() package
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "installing ${missing[*]}" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# Debian 12 has no clang 23, nor a libstdc++ with std::generator. conda-forge has both.
need_clang_23() {
    if [ -z "${COROC_CLANG23:-}" ]; then
        local prefix=$tool_cache/clang-23
        export COROC_CLANG23=$prefix/bin/clang++
        if [ ! -x "$COROC_CLANG23" ]; then
            command -v micromamba > /dev/null ||
                fail "clang 23 needs micromamba on PATH, or \$COROC_CLANG23 naming its clang++"
            echo "installing clang 23 in $prefix" >&2
            micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge clangxx=23 >&2
        fi
    fi
    [[ $("$COROC_CLANG23" -dumpversion) == 23.* ]] || fail "$COROC_CLANG23 is not clang 23"
}

# Debian 12 has no folly, and its Boost is older than Cobalt.
need_libraries() {
    if [ -z "${COROC_LIBRARIES:-}" ]; then
        export COROC_LIBRARIES=$tool_cache/libraries
        if [ ! -d "$COROC_LIBRARIES/include/folly" ]; then
            command -v micromamba > /dev/null ||
                fail "folly and Boost need micromamba on PATH, or \$COROC_LIBRARIES naming their prefix"
            echo "installing folly and Boost in $COROC_LIBRARIES" >&2
            micromamba create --quiet --yes --prefix "$COROC_LIBRARIES" --override-channels --channel conda-forge \
                folly=2026.01 libboost-devel=1.88 >&2
        fi
    fi
    local headers
    for headers in folly/coro boost/cobalt; do
        [ -d "$COROC_LIBRARIES/include/$headers" ] || fail "$COROC_LIBRARIES has no include/$headers"
    done
}
