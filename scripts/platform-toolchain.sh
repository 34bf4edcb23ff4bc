# Sourced by the scripts that build for other systems, from the top of the checkout.
# shellcheck shell=bash

has_targets() {
    local sysroot=$1 target
    for target in "${@:2}"; do
        [[ -d $sysroot/lib/rustlib/$target/lib ]] || return 1
    done
}

# Puts a Rust toolchain for the given targets on PATH.
use_toolchain_for() {
    # conda-forge has no macOS library for our oldest Rust.
    local version=1.96.0
    local toolchain=${PLATFORM_TOOLCHAIN:-$PWD/target/platforms/toolchain}
    local libraries=("${@/#/rust-std-}")
    local action=create

    has_targets "$(rustc --print sysroot)" "$@" && return
    if ! has_targets "$toolchain" "$@"; then
        if ! command -v micromamba >/dev/null; then
            echo "Not checked: there is no toolchain for $*. Run: rustup target add $*" >&2
            exit 1
        fi
        [[ ! -d $toolchain/conda-meta ]] || action=install
        micromamba "$action" -qy -p "$toolchain" --override-channels -c conda-forge \
            rust=$version "${libraries[@]/%/=$version}"
    fi
    PATH=$toolchain/bin:$PATH
}
