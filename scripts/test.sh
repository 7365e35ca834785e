#!/usr/bin/env bash
# Install what the checks need, and run them. docs/development.md says more.
set -euo pipefail
cd "$(dirname "$0")/.."

usage() {
    cat << 'END'
Usage: scripts/test.sh [--python PYTHON] [--lowest] [STEP...] [-- PYTEST_ARGUMENT...]

  --python PYTHON  build the environment on this interpreter, 3.11 or later (default: python3)
  --lowest         install every library at the lower bound that pyproject.toml declares

With no step, the first four run:
  lint      ruff, mypy and import-linter
  python    pytest: the tests, the docstrings, the pages' examples and the vignettes
  docs      the manual, in docs/_build
  r         lintr, R CMD check and the R vignette
  package   install a wheel, an sdist, a git URL and the R package, each afresh, and try them
  pictures  rewrite vignettes/*.md and their figures
  setup     only make the environment
END
}

fail() {
    echo "scripts/test.sh: $*" >&2
    exit 2
}

python=python3 lowest='' steps=() pytest_arguments=()
while [ $# -gt 0 ]; do
    case $1 in
        --python) python=${2:?needs an interpreter} && shift ;;
        --lowest) lowest=-lowest ;;
        lint | python | docs | r | package | pictures | setup) steps+=("$1") ;;
        --) pytest_arguments=("${@:2}") && break ;;
        -h | --help) usage && exit ;;
        *) usage >&2 && fail "$1 is neither an option nor a step." ;;
    esac
    shift
done
[ ${#steps[@]} -gt 0 ] || steps=(lint python docs r)

"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "$python is not Python 3.11 or later. Name one with --python."
venv=$PWD/.venv-$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')$lowest
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

install_system_packages() {
    local wanted=() absent=() as_root=() name
    if ! command -v apt-get > /dev/null; then
        command -v Rscript > /dev/null ||
            fail "R is missing. Install it, and the packages in r_wrapper/debian-packages.txt."
        return
    fi
    read -r -d '' -a wanted < <(cat {r_wrapper,tests}/debian-packages.txt) || true
    # Debian's Python comes without venv, and without the headers that rpy2 compiles against.
    if "$python" -c 'import sys; sys.exit(sys.base_prefix != "/usr")'; then
        wanted+=(python3-venv python3-dev)
    fi
    for name in "${wanted[@]}"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$name" 2> /dev/null)" = installed ] ||
            absent+=("$name")
    done
    [ ${#absent[@]} -gt 0 ] || return 0

    echo "== Installing ${absent[*]}"
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" true ||
        fail "This needs root or sudo once. Have an administrator run: apt-get install ${absent[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --yes --no-install-recommends "${absent[@]}"
}

make_environment() {
    local pins=() stamp
    if Rscript -e 'quit(status = getRversion() >= "4.5")'; then
        pins+=('rpy2-rinterface<3.6.6') # Later ones call functions that an older R lacks.
    fi
    if [ -n "$lowest" ]; then
        while read -r pin; do pins+=("$pin"); done < <("$python" scripts/lower_bounds.py)
    fi
    stamp="$venv $(cksum < pyproject.toml) ${pins[*]}"
    [ "$(cat "$venv/stamp" 2> /dev/null)" != "$stamp" ] || return 0

    echo "== Installing into $venv"
    "$python" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet 'pip>=25.1' # The first with --group.
    "$venv/bin/python" -m pip install --quiet --editable '.[all]' \
        --group test --group lint --group docs "${pins[@]}"
    echo "$stamp" > "$venv/stamp"
}

step_setup() {
    pip list 2> /dev/null | grep -iE '^(anndata|numba|numpy|pandas|scanpy|scikit-learn|scipy|zarr) '
}

step_lint() {
    ruff check
    ruff format --check
    mypy
    lint-imports --no-logo
}

step_python() {
    pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal "${pytest_arguments[@]}" |
        tee "$work/python.log"
}

step_docs() {
    sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . docs/_build
    echo "The manual is docs/_build/docs/index.html"
}

step_r() {
    r_wrapper/check.sh | tee "$work/r.log"
}

step_package() {
    pip install --quiet --group package
    scripts/check_packages.sh
}

step_pictures() {
    pip install --quiet --group pictures
    python scripts/render_vignettes.py
    r_wrapper/check.sh pictures
}

install_system_packages
make_environment
export PATH=$venv/bin:$PATH EELM_PYTHON=$venv/bin/python

for step in "${steps[@]}"; do
    echo "== $step"
    started=$SECONDS
    "step_$step"
    echo "== $step took $((SECONDS - started)) s"
done

echo "== Passed: ${steps[*]}"
if [ -f "$work/r.log" ]; then grep '^\[ FAIL' "$work/r.log"; fi
if [ -f "$work/python.log" ]; then tail -n 1 "$work/python.log"; fi
