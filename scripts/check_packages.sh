#!/usr/bin/env bash
# Install the project in every way that users do, outside the checkout, and try each.
#
#   scripts/test.sh package       all of them
#   scripts/check_packages.sh [wheel] [sdist] [git] [r_tarball] [r_git]
#
# The git URLs take the last commit; the others take the working tree.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH NUMBA_CACHE_DIR MPLCONFIGDIR

# Root ignores file modes, unless it gives up that right.
restrained() {
    if [ "$(id -u)" = 0 ]; then
        setpriv --bounding-set=-dac_override --inh-caps=-dac_override "$@"
    else
        "$@"
    fi
}

make_read_only() {
    chmod -R a-w "$1"
    if restrained touch "$1/probe" 2> /dev/null; then
        echo "$1 can still be written, so the check would prove nothing." >&2
        return 1
    fi
}

install() {
    python -m venv environment
    mkdir home
    environment/bin/python -m pip install --quiet --no-compile "$1"
    # The R sources are partly links, and the data must travel with its licence.
    for file in r/containers.R r/marks.R datasets/srbct.NOTICE datasets/srbct.COPYING py.typed; do
        ls environment/lib/python*/site-packages/eelm_bio/"$file" > /dev/null
    done
    cmp environment/lib/python*/site-packages/eelm_bio/r/containers.R \
        "$checkout/r_wrapper/R/containers.R"
}

demo() {
    restrained env -u XDG_CACHE_HOME -u XDG_CONFIG_HOME HOME="$PWD/home" environment/bin/eelm-bio demo
}

check_wheel() {
    python -m build --quiet --wheel --outdir . "$checkout"
    install ./*.whl
    make_read_only environment
    demo
    find home -name '*.nbi' | grep -c . > /dev/null # The kernels are cached for the user instead.
}

check_sdist() {
    python -m build --quiet --sdist --outdir . "$checkout"
    install ./*.tar.gz
    make_read_only environment
    make_read_only home
    demo
}

check_git() {
    install "git+file://$checkout"
    demo
}

check_r_tarball() {
    EELM_PYTHON=$(command -v python) "$checkout/r_wrapper/check.sh" install
}

check_r_git() {
    EELM_PYTHON=$(command -v python) EELM_SOURCE="file://$checkout" \
        "$checkout/r_wrapper/check.sh" install
}

[ $# -gt 0 ] || set -- wheel sdist git r_tarball r_git
for way in "$@"; do
    echo "== Package: $way"
    mkdir "$work/$way"
    cd "$work/$way"
    "check_$way"
done
